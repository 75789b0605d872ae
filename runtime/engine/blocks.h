// Sets the data file's blocks aside before a commit, so that a full disk is an error and not half a
// commit.
#pragma once

#include <cstdint>

#include "base/hash_map.h"
#include "base/status.h"
#include "engine/changes.h"
#include "os/file.h"
#include "os/mutex.h"

namespace snapshot::engine {

class Blocks {
 public:
  // On tmpfs the store to the working copy has already taken the page.
  explicit Blocks(const os::File& file) : file_(file), is_needed_(!file.is_in_memory()) {}

  Status reserve(Changes changes) { return is_needed_ ? reserve_missing(changes) : Status::ok(); }

  Status reserve(const log::RecordBuilder& record) {
    return is_needed_ ? reserve_missing(record) : Status::ok();
  }

  // Truncation frees what was set aside.
  void forget() { reserved_.clear(); }

 private:
  Status reserve_missing(Changes changes);
  Status reserve_missing(const log::RecordBuilder& record);
  Status add_to_run(std::uint64_t offset, Extent& run);
  Status reserve_chunks(Extent chunks);

  const os::File& file_;
  bool is_needed_;
  os::SpinLock lock_;
  HashMap<std::uint64_t> reserved_;  // A bit for each chunk.
};

}  // namespace snapshot::engine
