#include "engine/blocks.h"

#include <mutex>

namespace snapshot::engine {
namespace {

constexpr std::uint64_t chunk_size = 64 * kib;

}  // namespace

Status Blocks::reserve_missing(Changes changes) {
  const std::lock_guard lock(lock_);
  Extent run;
  for (const Change& change : changes) {
    const std::uint64_t chunk = change.target.start / chunk_size;
    if (run.contains(chunk) || (reserved_.get(chunk / 64) & bit_run(chunk % 64, 1)) != 0) continue;
    if (chunk != run.end()) {
      TRY(reserve_chunks(run));
      run = {chunk, 0};
    }
    ++run.length;
  }
  return reserve_chunks(run);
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
