#pragma once

#include <cstddef>
#include <cstdint>

#include "base/extent.h"
#include "log/format.h"

namespace snapshot::engine {

struct Limits {
  // The file engine's log starts at the first size and grows up to the second. Then it is
  // checkpointed, so that is also the most that relaxed commits can be ahead of the device.
  std::uint64_t first_log = 2 * block_size;
  std::uint64_t longest_log = 4 * mib;
  // A commit whose records take more is streamed, so that they need never be in memory at once.
  std::uint64_t largest_buffered = 2 * mib;
  // Such a commit can do without the log if its changes are this long on average.
  std::uint64_t shortest_in_place = kib;
  // A block that is read while more changes to it wait for a flush has them joined.
  std::size_t most_pieces = 256;
  // Under a pin, the pmem engine looks for readers whenever its log has grown by this much.
  std::uint64_t deferred_between_looks = 64 * kib;
  // It goes on deferring for this many commits after one of several files.
  std::uint64_t deferred_after_roster = 100;

  // The pmem engine's series takes no more records once it is this long.
  std::uint64_t longest_series = log::longest_record;
  // It flushes the lines that it has stored to once there are this many. Waiting saves small
  // commits the wait for their own flushes, and waiting longer would find the pages gone from the
  // TLB.
  std::size_t lines_in_flush = 64;
  // In a run of records whose entries take this much, each has its lines flushed by itself.
  std::size_t smallest_unlisted = kib;
  // Threads get lanes only once they meet at the file's lock, since a series is quicker for one.
  bool opens_lanes_at_once = false;
};

#ifdef SNAPSHOT_PROBES
inline Limits limits;  // Tests lower them, to reach every path with little data.
#else
inline constexpr Limits limits;
#endif

}  // namespace snapshot::engine
