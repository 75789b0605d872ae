#pragma once

#include <cstdint>

#include "base/extent.h"

namespace snapshot {

// XXH3, 64 bits. It is part of the log's format.
std::uint64_t checksum(Bytes bytes, std::uint64_t seed);

}  // namespace snapshot
