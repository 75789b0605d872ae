// The store path: from an address to the calling thread's lane. All of it is safe in a signal
// handler, leaves errno alone, and ignores addresses that are not managed.
#pragma once

#include <cstddef>
#include <cstdint>

#include "abi/abi.h"
#include "base/extent.h"
#include "track/address_map.h"
#include "track/lane.h"
#include "track/tracker.h"

namespace snapshot::track {

struct ThreadState {
  os::x86::MarkCursor cursor;
  Tracker* tracker = nullptr;  // The cursor's.
  // Set while the thread may hold one of the runtime's locks, so that its handlers wait for none.
  bool is_inside = false;

  Lane* lanes = nullptr;
};

[[gnu::tls_model("initial-exec"),
  gnu::visibility(
      "hidden")]] extern constinit thread_local ThreadState this_thread asm("snapshot_this_thread");

// Call this once, before any mark.
void prepare_threads();

// Null if the thread has none for this file; the second makes one, if memory allows.
Lane* existing_lane(const Tracker& tracker);
Lane* own_lane(Tracker& tracker);

// address_map::find, but quicker for where the thread last stored.
inline View view_of(std::uint64_t address) {
  os::x86::MarkCursor& cursor = this_thread.cursor;
  if (cursor.is_busy) return address_map::find(address);
  cursor.is_busy = true;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const bool is_known = cursor.version == address_map::version.load(std::memory_order_acquire) &&
                        cursor.range.contains(address);
  const View view = {cursor.range, cursor.offset, this_thread.tracker};
  std::atomic_signal_fence(std::memory_order_seq_cst);
  cursor.is_busy = false;
  return is_known ? view : address_map::find(address);
}

void mark_in_file(Tracker& tracker, Extent extent);

inline void mark(const void* address, std::size_t length) { __snapshot_store(address, length); }

// Another thread may see an atomic write and commit before it is marked, so it is announced first.
std::uint64_t announce(Extent range);
void mark_announced(Extent range, std::uint64_t token);

}  // namespace snapshot::track
