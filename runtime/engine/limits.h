#pragma once

#include <cstdint>

#include "base/extent.h"

namespace snapshot::engine {

struct Limits {
  // A redo log starts at the first size and doubles up to the second. Then it is checkpointed, so
  // that is also the most that relaxed commits can be ahead of the device.
  std::uint64_t first_log = 256 * kib;
  std::uint64_t longest_log = 4 * mib;
  // A commit whose records take more goes to the file from the log, and not from memory.
  std::uint64_t largest_buffered = 2 * mib;
};

#ifdef SNAPSHOT_PROBES
inline Limits limits;  // Tests lower them, to reach every path with little data.
#else
inline constexpr Limits limits;
#endif

}  // namespace snapshot::engine
