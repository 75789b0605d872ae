#pragma once

#include <cerrno>

#include "base/status.h"

namespace snapshot::os {

// For a look-up that may well find nothing. It keeps a failure that leaves the question open: to
// take that for "no log" would let the program read a file that needs recovery.
constexpr Status unless_absent(Status status) {
  const int code = status.code();
  return code == EIO || code == ENOMEM || code == EMFILE || code == ENFILE ? status : Status::ok();
}

}  // namespace snapshot::os
