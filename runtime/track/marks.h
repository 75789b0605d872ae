// The store path: from an address to the calling thread's lane. All of it is safe in a signal
// handler, leaves errno alone, and ignores addresses that are not managed.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/extent.h"
#include "track/address_map.h"
#include "track/lane.h"
#include "track/tracker.h"

namespace snapshot::track {

struct ThreadState {
  // The view that the thread last stored to, as of `version` of the address map.
  std::uint64_t version = 0;
  Extent range;
  std::uint64_t to_offset = 0;  // Added to an address.
  Lane* lane = nullptr;         // Null for a gap.

  // Set while the above or a ring's head is in use, for a signal handler to see.
  bool is_marking = false;
  // Set while the thread may hold one of the runtime's locks, so that its handlers wait for none.
  bool is_inside = false;

  Lane* lanes = nullptr;
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local ThreadState this_thread;

// Call this once, before any mark.
void prepare_threads();

// Null if the thread has none for this file; the second makes one, if memory allows.
Lane* existing_lane(const Tracker& tracker);
Lane* own_lane(Tracker& tracker);

void mark_in_file(Tracker& tracker, Extent extent);
void mark_slowly(Extent range);

// False if it takes mark_slowly to do it.
[[gnu::always_inline]] inline bool mark_quickly(std::uint64_t address, std::uint64_t length) {
  ThreadState& thread = this_thread;
  if (thread.is_marking) [[unlikely]] {
    return false;
  }
  thread.is_marking = true;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const std::uint64_t into = address - thread.range.start;
  bool is_done = thread.version == address_map::version.load(std::memory_order_relaxed) &&
                 into < thread.range.length && length - 1 < thread.range.length - into;
  if (Lane* lane = thread.lane; is_done && lane != nullptr) [[likely]] {
    const std::uint64_t offset = address + thread.to_offset;
    is_done = lane->append({offset, length});
    if (const std::byte* old = lane->tracker.old_bytes.load(std::memory_order_relaxed)) {
      __builtin_prefetch(old + offset);
    }
  }
  std::atomic_signal_fence(std::memory_order_seq_cst);
  thread.is_marking = false;
  return is_done;
}

inline void mark(const void* address, std::size_t length) {
  if (!mark_quickly(address_of(address), length)) mark_slowly({address_of(address), length});
}

// Another thread may see an atomic write and commit before it is marked, so it is announced first.
std::uint64_t announce(Extent range);
void mark_announced(Extent range, std::uint64_t token);

}  // namespace snapshot::track
