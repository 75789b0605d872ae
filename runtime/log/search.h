// Finds a file's log. It lies beside the file, unless the file was reached by another hard link or
// was renamed by another program. Then the file's forwarding attribute leads to it.
#pragma once

#include "base/path.h"
#include "base/status.h"
#include "log/label.h"
#include "os/place.h"

namespace snapshot::log {

// A quick look, for every open. False means that `path`, whose last part is no link, has no log and
// misses none.
bool may_have_log(int folder, const Path& path, bool exists);

// Gives the place where the log of `file` is, or would be. `standing` is the file's.
Status find_log(const os::Place& file, const Standing& standing, os::Place& log,
                bool& is_forwarded);

// Nothing may be concluded from bytes that a power cut could still take away.
Status make_durable(const os::File& file);

// Makes what is read from `log` the same as what a power cut would leave, since nothing may be
// concluded from a log that could still change. After a flush that failed, the cache holds records
// that the device lacks and that no later flush will write.
Status agree_with_device(const os::File& log);

}  // namespace snapshot::log
