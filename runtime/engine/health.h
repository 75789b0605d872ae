// Whether an engine may still write. Its one error state begins when a write or a barrier fails,
// and lasts until the file is opened anew (E5).
#pragma once

#include <atomic>
#include <cerrno>

#include "base/status.h"

namespace snapshot::engine {

class Health {
 public:
  // Passes on the result of a step that cannot be tried again.
  Status vital(Status status) {
    if (!status.is_ok()) [[unlikely]] {
      has_failed_.store(true, std::memory_order_relaxed);
    }
    return status;
  }

  Status check() const {
    if (!has_failed_.load(std::memory_order_relaxed)) [[likely]] {
      return Status::ok();
    }
    return Status::refused(
        EIO, Subject::none,
        "an earlier write or flush failed, so no more can be committed; close the "
        "file and open it again");
  }

 private:
  // It is relaxed, since whoever must see a failure takes a lock that was held when it came.
  std::atomic<bool> has_failed_ = false;
};

}  // namespace snapshot::engine
