// What __snapshot_store works on. The function itself is assembly, in the processor's own file.
//
// track/ defines the three symbols that it uses: snapshot_this_thread, which is thread-local and
// begins with a MarkCursor, snapshot_map_version and snapshot_mark_slowly.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "arch/rseq.h"
#include "base/extent.h"

namespace snapshot::arch {

// One thread's marks for one file. That thread adds at the head, and a commit takes from the tail.
struct MarkRing {
  static constexpr std::uint64_t size = 4096;
  struct Mark {
    std::uint64_t offset;
    std::uint64_t length;
  };

  // Leaves the marks alone, so that only the pages that they reach take memory.
  MarkRing() {}

  Extent operator[](std::uint64_t at) const {
    const Mark& mark = marks[at % size];
    return {mark.offset, mark.length};
  }

  std::atomic<std::uint64_t> head = 0;
  std::atomic<std::uint64_t> tail = 0;
  alignas(line_size) std::array<Mark, size> marks;
};

// The addresses that a thread last stored to.
struct MarkCursor {
  std::uint64_t version = 0;  // The rest holds while this is current.
  Extent range;
  std::uint64_t offset = 0;     // Of range.start.
  std::uint64_t old_bytes = 0;  // This plus a mark's offset is prefetched.
  MarkRing* ring = nullptr;     // Null if they are not managed.
  const Rseq* rseq = &no_rseq;
  bool is_busy = false;  // While this or a ring's head is in use, for a signal handler to see.
};

// The assembly has these built in.
static_assert(MarkRing::size == 4096 && offsetof(MarkRing, marks) == 64);
static_assert(offsetof(MarkCursor, ring) == 40 && offsetof(MarkCursor, is_busy) == 56);
static_assert(offsetof(Rseq, cpu_id) == 4 && offsetof(Rseq, rseq_cs) == 8);

}  // namespace snapshot::arch
