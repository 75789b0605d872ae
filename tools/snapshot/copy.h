// Copies a file's bytes.
#pragma once

#include "base/status.h"
#include "os/file.h"

namespace snapshot::command {

// `to` must be empty. Holes stay holes, so the cost follows the data and not the length.
Status copy_contents(const os::File& from, const os::File& to);

}  // namespace snapshot::command
