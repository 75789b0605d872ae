#include "engine/redo_series.h"

#include <algorithm>
#include <cstring>

#include "base/checks.h"
#include "engine/engine.h"

namespace snapshot::engine {
namespace {

using log::lanes::Phase;

constexpr std::size_t samples_in_first_record = 4;

}  // namespace

bool RedoSeries::prepare(Changes changes) {
  return at_.anchor_count != 0 &&
         fill_with_new_bytes(lane_.record, changes) == changes.size();  // P8.
}

Status RedoSeries::flush() {
  if (at_.state != State::open) return Status::ok();
  at_.state = State::flushed;
  const auto latest = cached_.latest(at_.anchors.size());
  std::ranges::copy(latest, at_.anchors.begin());
  if (!latest.empty()) at_.anchor_count = latest.size();
  cached_.flush(files_.file);
  return files_.health.vital(files_.file.barrier());
}

Status RedoSeries::retire() {
  if (at_.state == State::none) return Status::ok();
  TRY(flush());  // P3.
  at_.state = State::none;
  files_.log.write_word(lane_.status_at(), lane_.status(Phase::finished));
  return files_.health.vital(files_.log.barrier());
}

void RedoSeries::supersede(Changes changes) {
  INVARIANT(P3, at_.state != State::open);
  at_.state = State::none;
  at_.anchor_count = 0;
  for_each_sample(changes, at_.anchors.size(), [&](std::size_t /*index*/, Extent target) {
    at_.anchors[at_.anchor_count++] = target.start;
  });
}

// Only the process that stored to some lines has them listed, so they are found in the records and
// flushed now (P3).
Status RedoSeries::take_over(const SeriesCursor& cursor, std::uint64_t length) {
  at_ = cursor;
  cached_.clear();
  const auto is_in_file = [&](std::uint64_t offset) {
    return offset < round_up(length, block_size);
  };
  if (at_.size > log::longest_record || at_.anchor_count > at_.anchors.size()) {
    return damaged_cursor;
  }
  if (!std::ranges::all_of(std::span(at_.anchors).first(at_.anchor_count), is_in_file)) {
    return damaged_cursor;
  }
  if (at_.state != State::open || at_.flushed_size >= at_.size) return Status::ok();
  arch::order_write_backs();
  for (log::RecordHeader header; at_.flushed_size < at_.size; at_.flushed_size += header.stride()) {
    const std::byte* record = files_.log.at(lane_.slot() + at_.flushed_size);
    std::memcpy(&header, record, sizeof header);
    const std::uint64_t end = header.size - (header.samples * sizeof(log::Sample));
    if (end < sizeof header || end > at_.size - at_.flushed_size) return damaged_cursor;
    for (std::uint64_t at = sizeof header; at < end;) {
      const Extent target = log::Target::decode(load_word(record + at));
      if (target.end() > length) return damaged_cursor;
      for (const Extent part : Pieces(target, line_size)) files_.file.flush(part.start);
      at_.anchors[0] = target.start;
      at += log::entry_size(target.length);
    }
  }
  return files_.health.vital(files_.file.barrier());
}

// Makes the record that is being built the first of a new series.
[[gnu::noinline]] Status RedoSeries::begin() {
  TRY(flush());  // P3.
  INVARIANT(P8, at_.anchor_count != 0);
  lane_.change_slot();
  at_.state = State::open;
  at_.size = at_.flushed_size = 0;
  add_samples(samples_in_first_record);
  for (const std::uint64_t offset : std::span(at_.anchors).first(at_.anchor_count)) {
    lane_.record.add_sample(Extent{offset, word_size}.first(word_size), files_.file.at(offset));
  }
  return Status::ok();
}

// Samples the first word of each of the record's first `count` entries.
[[gnu::noinline]] void RedoSeries::add_samples(std::size_t count) {
  log::RecordBuilder& record = lane_.record;
  best_effort(log::for_each_entry(record.entries(), [&](std::uint64_t offset, Bytes bytes) {
    record.add_sample(Extent{offset, bytes.size()}.first(word_size), files_.file.at(offset));
    return --count == 0 ? Status::quiet(ECANCELED) : Status::ok();  // Only to stop.
  }));
}

}  // namespace snapshot::engine
