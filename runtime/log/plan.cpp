#include "log/plan.h"

#include <algorithm>
#include <array>

#include "base/checksum.h"
#include "base/hash_map.h"
#include "log/batch.h"

namespace snapshot::log {
namespace {

Status compare_series(RecordReader& reader, const Stretch& series, const os::File& file,
                      Lack& lack) {
  // For each line, the bytes in which the file differs from the latest entry for them.
  struct Differing {
    std::uint64_t earlier;
    std::uint64_t last;
  };
  HashMap<Differing> lines;
  std::array<std::byte, block_size> held;
  const std::uint64_t last = series.first.sequence + series.commits - 1;
  TRY(reader.for_each(series.records, [&](const Record& record) {
    return record.for_each_entry([&](std::uint64_t offset, Bytes bytes) {
      TRY(file.read(offset, MutableBytes(held).first(bytes.size())));
      for (const Extent part : Pieces({offset, bytes.size()}, line_size)) {
        Differing* line = lines.find_or_add(part.start / line_size);
        if (line == nullptr) return out_of_memory;
        const std::uint64_t covered = bit_run(part.start % line_size, part.length);
        *line = {line->earlier & ~covered, line->last & ~covered};
        std::uint64_t& bits = record.header.sequence == last ? line->last : line->earlier;
        for (std::uint64_t at = part.start; at < part.end(); ++at) {
          if (held[at - offset] != bytes[at - offset]) bits |= bit_run(at % line_size, 1);
        }
      }
      return Status::ok();
    });
  }));

  lack = Lack::nothing;
  for (const auto& [line, differing, next] : lines) {
    if (differing.last != 0) lack = std::max(lack, Lack::last_commit);
    if (differing.earlier != 0) lack = Lack::earlier_commits;
  }
  return Status::ok();
}

// Version 1 did not retire a small commit's undo record, but gave it a checksum of the new bytes.
Status is_finished(RecordReader& reader, const Stretch& undo, const os::File& file,
                   std::uint64_t salt, bool& result) {
  if (!undo.first.has(RecordHeader::checks_file)) return Status::ok();
  Vector<std::byte> held;
  TRY(reader.for_each(undo.records, [&](const Record& record) {
    return record.for_each_entry([&](std::uint64_t offset, Bytes old) {
      TRY(held.resize(held.size() + old.size()));
      return file.read(offset, MutableBytes(held).last(old.size()));
    });
  }));
  result = checksum(held, salt) == undo.first.link;
  return Status::ok();
}

Status add(const Stretch& stretch, Plan& plan) {
  plan.redoes |= stretch.kind != Stretch::Kind::undo;
  plan.commits += stretch.commits;
  plan.bytes += stretch.bytes;
  return plan.records.push(stretch.records);
}

Status plan_for_file_engine(const Survey& survey, Plan& plan) {
  for (const Stretch& stretch : survey.live) TRY(add(stretch, plan));
  const Tail tail = survey.rule.tag;
  plan.redoes = true;
  const bool has_real_commit = plan.commits > (survey.has_cover ? 1 : 0);
  plan.tail = tail == Tail::fresh && has_real_commit ? Tail::growing : tail;
  plan.shortest = survey.shortest;
  plan.zeros_from = survey.has_cover ? plan.old_length : survey.longest;
  if (tail == Tail::settled) plan.longest = survey.longest;
  if (plan.commits != 0 || (tail == Tail::growing && plan.old_length > survey.last_length)) {
    plan.length = survey.last_length;
  }
  return Status::ok();
}

Status plan_series(RecordReader& reader, const Stretch& series, const os::File& file, Plan& plan) {
  TRY(compare_series(reader, series, file, plan.lack));
  plan.was_stored = series.is_stored;
  if (plan.lack != Lack::nothing) {
    plan.shortest = plan.longest = series.first.length;
    return add(series, plan);
  }
  // It is no work that a reader must wait for. Yet it is written again, since the file may have it
  // only in some cache.
  plan.redoes = true;
  return plan.records.push(series.records);
}

Status plan_for_pmem_engine(RecordReader& reader, const Survey& survey, const os::File& file,
                            Plan& plan) {
  LengthRule rule = survey.rule;
  std::uint64_t undone_end = 0;
  for (const Stretch& stretch : survey.live) {
    if (stretch.kind == Stretch::Kind::series) {
      TRY(plan_series(reader, stretch, file, plan));
      continue;
    }
    bool is_done = false;
    TRY(is_finished(reader, stretch, file, survey.header.salt, is_done));
    if (is_done) continue;
    TRY(add(stretch, plan));
    undone_end = std::max(undone_end, stretch.end);
    rule = stretch.rule_before.value_or(rule);
  }

  plan.tail = rule.tag;
  plan.shortest = std::max(plan.shortest, undone_end);
  if (rule.tag == Tail::growing || rule.tag == Tail::cutting) {
    plan.shortest = rule.number;
    plan.longest = longest_file;
    plan.length = std::min(plan.old_length, rule.number);
  }
  if (rule.tag == Tail::growing) plan.zeros_from = std::max(rule.number, undone_end);
  return Status::ok();
}

// The blocks that the plan's entries write to.
using Blocks = HashMap<bool>;

Status find_blocks(RecordReader& reader, const Plan& plan, Blocks& blocks) {
  return plan.for_each_record(reader, [&](const Record& record) {
    return record.for_each_entry([&](std::uint64_t offset, Bytes /*bytes*/) {
      const bool is_noted =
          offset >= plan.length || blocks.find_or_add(offset / block_size) != nullptr;
      return is_noted ? Status::ok() : out_of_memory;
    });
  });
}

// A checksum that changes if the plan changes the file: of those blocks, and of where there is data
// in the plan's holes.
Status fingerprint(RecordReader& reader, const Plan& plan, const Blocks& blocks,
                   const os::File& file, std::uint64_t& sum) {
  std::array<std::byte, block_size> buffer;
  for (const auto& [index, unused, next] : blocks) {
    const Extent block = Extent{index * block_size, block_size}.within({0, plan.length});
    const MutableBytes bytes = MutableBytes(buffer).first(block.length);
    TRY(file.read(block.start, bytes));
    sum = checksum(bytes, sum);
  }
  return plan.for_each_record(reader, [&](const Record& record) {
    return record.for_each_hole([&](Extent hole) {
      return file.for_each_data(hole.within({0, plan.length}), [&](Extent data) {
        sum = checksum(bytes_of(data), sum);
        return Status::ok();
      });
    });
  });
}

}  // namespace

Status make_plan(const Survey& survey, const os::File& log, const os::File& file, Plan& plan) {
  TRY(file.length(plan.old_length));
  plan.length = plan.old_length;
  if (!survey.has_header()) return Status::ok();
  if (survey.header.engine == EngineKind::file) return plan_for_file_engine(survey, plan);
  RecordReader reader = survey.reader(log);
  return plan_for_pmem_engine(reader, survey, file, plan);
}

Status carry_out(const Survey& survey, const Plan& plan, const os::File& log,
                 const os::File& file) {
  if (plan.records.empty() && !plan.has_work()) return Status::ok();
  RecordReader reader = survey.reader(log);
  os::Stamp stamp;
  Blocks blocks;
  std::uint64_t before = 0;
  std::uint64_t after = 0;
  TRY(file.stamp(stamp));
  TRY(find_blocks(reader, plan, blocks));
  TRY(fingerprint(reader, plan, blocks, file, before));

  Batch batch;
  for (const Extent stretch : plan.records) {
    TRY(replay(reader, stretch, plan.length, file, batch, batch_for_readers));
  }
  if (plan.length != plan.old_length) TRY(file.truncate(plan.length));

  // Where bytes did change the time must show it, or a tool such as rsync would keep its torn copy.
  TRY(fingerprint(reader, plan, blocks, file, after));
  if (after == before && stamp.modified != 0) {
    best_effort(file.set_modification_time(stamp.modified));  // Only the file's owner may.
  }
  return Status::ok();
}

Status measure_room(const Survey& survey, const Plan& plan, const os::File& log,
                    std::uint64_t& bytes) {
  RecordReader reader = survey.reader(log);
  Blocks blocks;
  TRY(find_blocks(reader, plan, blocks));
  bytes = blocks.size() * std::max(block_size, page_size());
  return Status::ok();
}

}  // namespace snapshot::log
