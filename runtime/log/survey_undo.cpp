#include <algorithm>
#include <optional>

#include "base/checksum.h"
#include "base/vector.h"
#include "log/survey.h"

namespace snapshot::log {
namespace {

using undo::LaneStatus;
using undo::Phase;

// The records of a lane's last commit.
struct Commit {
  RecordHeader first;
  Extent slot;
  Extent overflow;
  std::uint64_t bytes = 0;
  std::uint64_t end = 0;  // Of its highest entry.
  bool is_whole = false;
};

Status find_last_commit(RecordReader& reader, unsigned lane, Commit& commit) {
  Record record;
  bool is_valid = false;
  for (const std::uint64_t slot : {undo::slot_at(lane, 0), undo::slot_at(lane, 1)}) {
    TRY(reader.read(slot, record, is_valid));
    // A slot of a lane that came later may still hold the overflow of an old commit.
    if (!is_valid || record.header.has(RecordHeader::continuation)) continue;
    if (record.header.sequence <= commit.first.sequence) continue;
    commit = {.first = record.header, .slot = {slot, record.header.size}, .overflow = {}};
    commit.end = measure(record, commit.bytes);
  }
  if (commit.slot.empty()) return Status::ok();

  // Only the first lane's commits overflow.
  commit.is_whole = commit.first.has(RecordHeader::ends_commit);
  commit.overflow.start = commit.first.link;
  for (std::uint64_t next = commit.first.sequence + 1; lane == 0 && !commit.is_whole; ++next) {
    TRY(reader.read(commit.overflow.end(), record, is_valid));
    if (!is_valid || record.header.sequence != next) break;
    commit.overflow.length += record.header.size;
    commit.end = std::max(commit.end, measure(record, commit.bytes));
    commit.is_whole = record.header.has(RecordHeader::ends_commit);
  }
  return Status::ok();
}

// Whether the file holds all of the commit's new bytes, so that it was finished but not yet
// retired.
Status is_in_file(RecordReader& reader, const Commit& commit, const os::File& file,
                  std::uint64_t salt, bool& result) {
  result = false;
  if (!commit.first.has(RecordHeader::checks_file)) return Status::ok();
  Vector<std::byte> held;
  TRY(reader.for_each(commit.slot, [&](const Record& record) {
    return record.for_each_entry([&](std::uint64_t offset, Bytes old) {
      TRY(held.resize(held.size() + old.size()));
      return file.read(offset, MutableBytes(held).last(old.size()));
    });
  }));
  result = checksum(held, salt) == commit.first.link;
  return Status::ok();
}

template <class Word>
Status read_guarded(const os::File& log, std::uint64_t position, std::optional<Word>& result) {
  std::uint64_t word = 0;
  TRY(log.read(position, mutable_bytes_of(word)));
  result = Word::decode(word);
  return Status::ok();
}

}  // namespace

Status survey_undo(RecordReader& reader, const os::File& log, const os::File& file, Plan& plan,
                   Survey& survey) {
  if (plan.log_length < undo::slot_at(0, 0)) {
    plan.problem = damage("was cut short");
    return Status::ok();
  }
  std::optional<LengthRule> rule;
  TRY(read_guarded(log, undo::length_rule_at, rule));
  std::uint64_t highest = 0;

  for (unsigned lane = 0; lane < undo::most_lanes; ++lane) {
    std::optional<LaneStatus> status;
    TRY(read_guarded(log, undo::status_at(lane), status));
    Commit commit;
    TRY(find_last_commit(reader, lane, commit));
    // The status can lag, but never leads: "applying" is stored once the records are durable.
    const std::uint64_t sequence = commit.first.sequence;
    if (!status ||
        (status->tag == Phase::applying &&
         (sequence < status->number || (sequence == status->number && !commit.is_whole)))) {
      plan.problem = damage("is damaged in lane %u, at a record that had been synced", lane);
      return Status::ok();
    }
    if (!commit.is_whole || (status->tag == Phase::finished && status->number >= sequence))
      continue;

    bool is_finished = false;
    TRY(is_in_file(reader, commit, file, plan.header.salt, is_finished));
    if (is_finished) continue;
    plan.add_run(commit.slot);
    if (!commit.overflow.empty()) plan.add_run(commit.overflow);
    ++plan.commits;
    plan.bytes += commit.bytes;
    highest = std::max(highest, commit.end);
    if (lane == 0) rule = LengthRule::decode(commit.first.length);
  }

  if (!rule) {
    plan.problem = damage("has a damaged length");
    return Status::ok();
  }
  survey.tail = rule->tag;
  const bool is_cut = rule->tag == Tail::growing || rule->tag == Tail::cutting;
  survey.shortest = is_cut ? rule->number : highest;
  if (rule->tag == Tail::growing) survey.zeros_from = std::max(rule->number, highest);
  if (is_cut) plan.length = std::min(plan.old_length, rule->number);
  return Status::ok();
}

}  // namespace snapshot::log
