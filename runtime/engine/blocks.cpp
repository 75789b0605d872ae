#include "engine/blocks.h"

#include <mutex>

namespace snapshot::engine {
namespace {

constexpr std::uint64_t chunk_size = 64 * kib;

}  // namespace

Status Blocks::reserve_missing(Changes changes) {
  const std::lock_guard lock(lock_);
  Extent run;
  for (const Change& change : changes) TRY(add_to_run(change.target.start, run));
  return reserve_chunks(run);
}

Status Blocks::reserve_missing(const log::RecordBuilder& record) {
  const std::lock_guard lock(lock_);
  Extent run;
  TRY(log::for_each_entry(record.entries(),
                          [&](std::uint64_t offset, Bytes) { return add_to_run(offset, run); }));
  return reserve_chunks(run);
}

// `run` is the chunks that will be reserved in one call.
Status Blocks::add_to_run(std::uint64_t offset, Extent& run) {
  const std::uint64_t chunk = offset / chunk_size;
  if (run.contains(chunk) || (reserved_.get(chunk / 64) & bit_run(chunk % 64, 1)) != 0) {
    return Status::ok();
  }
  if (chunk != run.end()) {
    TRY(reserve_chunks(run));
    run = {chunk, 0};
  }
  ++run.length;
  return Status::ok();
}

Status Blocks::reserve_chunks(Extent chunks) {
  if (chunks.empty()) return Status::ok();
  TRY(file_.reserve({chunks.start * chunk_size, chunks.length * chunk_size}));
  for (const Extent part : Pieces(chunks, 64)) {
    std::uint64_t* bits = reserved_.find_or_add(part.start / 64);
    if (bits == nullptr) return out_of_memory;
    *bits |= bit_run(part.start % 64, part.length);
  }
  return Status::ok();
}

}  // namespace snapshot::engine
