// What the latest opens said about their files, for when one of those is mapped.
#pragma once

#include <cstdint>

#include "os/file.h"

namespace snapshot::api {

enum class Origin : std::uint8_t {
  unknown,
  named,    // It was opened by name, and so is no shm_open object, though it may look like one.
  created,  // It was made by name, and has not been synced, renamed or managed since.
};

void note_origin(int fd, Origin origin);
Origin origin_of(os::FileId id);

// The file is no longer one that was only created.
void note_kept(os::FileId id);
void note_kept(int fd);

}  // namespace snapshot::api
