// The pmem engine while it has readers. A small commit is one redo record and one fence, as in a
// series, but the file gets it later. All else is the file engine's work.

#include <algorithm>

#include "engine/limits.h"
#include "engine/pmem_engine.h"
#include "log/anchors.h"
#include "os/process.h"

namespace snapshot::engine {

using log::Applying;
using log::RecordHeader;

// A series has no room for a standby's numbers, and the archiver may come at any time. A commit of
// several files is seldom the last, and to change protocols takes several barriers.
bool PmemEngine::must_defer() const {
  return header_.has(log::Header::archived) || log::is_standby(header_.run) ||
         (at_.last_roster != 0 && at_.end.commit - at_.last_roster < limits.deferred_after_roster);
}

Status PmemEngine::greet_readers() {
  log::Readers readers;
  show_tally();
  if (is_deferring()) return Status::ok();
  TRY(find_readers(readers));
  return readers.any() || must_defer() ? begin_deferring() : Status::ok();
}

Status PmemEngine::adopt(const log::Survey& survey) {
  undo_.close_lanes(1, 0);
  TRY(series_.take_over({}, 0));
  TRY(files_.log.cover(survey.log_length));
  return FileEngine::adopt(survey);
}

Status PmemEngine::begin_deferring() {
  log::LaneActivity activity;
  TRY(series_.retire());
  TRY(log::read_lane_activity(log_, activity));
  const Flushing flushing(*this);
  tally_.bytes += activity.bytes;
  show_tally();
  at_.zeroed_length = log_length_;
  return vital(begin_generation(commit_number()));
}

// The call is cleared before the last look, so a reader that this misses has yet to call.
Status PmemEngine::end_deferring() {
  Applying applying(log_, Applying::Role::commits);
  log::Readers readers;
  TRY(applying.try_take());
  if (!applying.is_taken()) return Status::ok();
  files_.log.shared_word(log::board::call_at) = 0;
  TRY(find_readers(readers));
  if (readers.any()) return Status::ok();
  TRY(turn_over(readers));
  if (!extend_log(undo_.overflow_start()).is_ok())
    return Status::ok();  // Then it goes on deferring.

  const log::LatestWords latest = log::find_latest_words(log_);
  TRY(vital(log_.write_zeros({log::lanes::status_at(0), block_size})));
  TRY(vital(log_.write(log::lanes::length_rule_at, bytes_of(length_rule()))));
  header_.engine = log::EngineKind::pmem;
  header_.salt = os::random_number();
  header_.boot = is_on_pmem_ ? os::boot_id() : 0;
  TRY(vital(log::write_anchors(log_, header_, file_, latest)));
  TRY(write_header());  // The spare's barrier comes between those words and the header.
  undo_.restart();
  return series_.take_over({}, 0);
}

// Growth is the one change of the file that comes outside a commit.
Status PmemEngine::match_length() {
  TRY(FileEngine::match_length());
  return is_deferring() || data_.length() == real_length() ? Status::ok() : begin_deferring();
}

Status PmemEngine::finish() {
  if (!is_deferring()) {
    Applying applying(log_, Applying::Role::commits);
    log::Readers readers;
    TRY(health());
    TRY(applying.take());
    TRY(find_readers(readers));
    if (!readers.any()) return Engine::finish();  // NOLINT(bugprone-parent-virtual-call)
    TRY(begin_deferring());
  }
  return FileEngine::finish();
}

bool PmemEngine::has_room_for_record() const {
  return is_on_pmem_ && !at_.must_checkpoint && at_.end.position % line_size == 0 &&
         has_room(record_.lines().size() + trailer_size) &&
         progress_.durable.load(std::memory_order_relaxed) == at_.end.commit;
}

Status PmemEngine::prepare_deferred(Commit& commit) {
  const bool is_small = !changes_nothing(commit) && commit.length == committed_length_ &&
                        commit.length == real_length() && commit.holes.empty() && !is_fresh() &&
                        commit.number <= at_.end.commit + 1 && commit.roster == nullptr &&
                        fill_with_new_bytes(record_, commit.changes) == commit.changes.size();
  if (is_small && has_room_for_record() && data_.reserve(commit).is_ok()) {
    commit.method = Method::deferred;
    commit.number = at_.end.commit + 1;
    return Status::ok();
  }
  TRY(FileEngine::prepare(commit));
  return vital(files_.log.cover(log_length_));
}

bool PmemEngine::prepare_deferred(Commit& commit, const Marks& marks) {
  if (!health().is_ok() || is_fresh() || commit.length != real_length() ||
      !fill_with_marks(record_, marks) || !has_room_for_record() ||
      !data_.reserve(record_.entries()).is_ok()) {
    return false;
  }
  commit.method = Method::deferred;
  commit.number = at_.end.commit + 1;
  return true;
}

Status PmemEngine::write_deferred(const Commit& commit) {
  RecordHeader header = {.sequence = at_.end.sequence,
                         .length = commit.length,
                         .link = at_.end.sequence - 1,
                         .flags = RecordHeader::ends_commit | RecordHeader::in_series};
  header.size = record_.finish(header, header_.salt).size();
  files_.log.write_lines(at_.end.offset(header_), record_.lines());
  TRY(vital(files_.log.barrier()));  // R1, and this is the commit.
  at_.end.pass(header);
  // Whoever sees the commit as durable must see it as written.
  progress_.written.store(commit.number, std::memory_order_relaxed);
  progress_.durable.store(commit.number, std::memory_order_release);
  tally_.bytes += record_.entries().size();
  files_.log.shared_word(log::board::tally_at + offsetof(log::Tally, bytes))
      .store(tally_.bytes, std::memory_order_relaxed);
  return Status::ok();
}

// To look for readers takes system calls, so a quick run of commits does that seldom.
Status PmemEngine::apply_deferred(const Commit& commit) {
  if (commit.method == Method::none) return Status::ok();
  data_.times().after_change();
  if (commit.method == Method::deferred &&
      at_.end.position - looked_at_ < limits.deferred_between_looks && !looks_.take(os::tick())) {
    return Status::ok();
  }
  TRY(FileEngine::apply(commit));
  looked_at_ = at_.end.position;
  const bool may_end = !FileEngine::is_behind() && !at_.must_checkpoint && !must_defer();
  return may_end ? end_deferring() : Status::ok();
}

// The bytes need no flush, since a checkpoint syncs the file.
Status PmemEngine::write_to_file(const log::Place& from, const log::Place& to) {
  if (!is_on_pmem_ || to.last_holes > from.commit || from.commit < at_.adopted) {  // R6.
    return FileEngine::write_to_file(from, to);
  }
  TRY(make_reachable(to.length));
  const Status status = trail_.for_each(from, to, [&](const log::Record& record) {
    if (record.has_bytes()) TRY(data_.reserve_for_applying(record.entries));
    return record.for_each_entry([&](std::uint64_t offset, Bytes bytes) {
      files_.file.store(offset, bytes);
      return Status::ok();
    });
  });
  data_.times().after_change();
  return status;
}

}  // namespace snapshot::engine
