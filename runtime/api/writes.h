// For handlers that write to the program's memory, which may be a managed mapping.
#pragma once

#include <cstddef>

#include "abi/abi.h"
#include "track/marks.h"

namespace snapshot::api {

inline void will_write(const void* address, std::size_t length) {
  if (length >= abi::long_write && abi::may_be_managed(address)) {
    __snapshot_will_write(address, length);
  }
}

inline void wrote(const void* address, std::size_t length) { abi::mark(address, length); }

}  // namespace snapshot::api
