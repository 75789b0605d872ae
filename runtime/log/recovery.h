// Finds a file's log, says what it holds, and acts on it. The runtime and the command share this.
#pragma once

#include "base/path.h"
#include "base/status.h"
#include "log/log_file.h"
#include "log/plan.h"
#include "os/file.h"
#include "os/place.h"

namespace snapshot::log {

class Recovery {
 public:
  // `file` is opened only if a log is there and nobody writes it. It is the caller's, since closing
  // it drops the process's POSIX locks.
  Recovery(const os::Place& place, os::File& file) : place_(place), file_(file) {}

  // Changes nothing. While this object lives, no other process recovers the file or starts to write
  // it. A file that was renamed can have two logs: once one is dealt with, examine again.
  Status examine();

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] const Path& log_path() const { return log_.place().path(); }
  [[nodiscard]] bool file_exists() const { return file_.is_open(); }
  [[nodiscard]] bool may_write() const { return may_write_file_ && log_.is_writable(); }

  // For the verdicts clean, repairable and half_made: makes the file whole and removes the log. A
  // half-made file is removed too, unless `keep_half_made`.
  Status repair(bool keep_half_made = false);

  // For clean and repairable: makes whole `copy`, which holds the file's bytes.
  Status repair_copy(const os::File& copy) const;

  // For any verdict but no_log and in_use: leave the file as it is.
  Status set_log_aside(Path& new_path);
  Status discard_log();

 private:
  Status find_log();
  Status find_forwarded_log(os::Place& log, bool& found) const;
  Status open_file();
  Status check_owner();
  void drop_forwarding() const;

  const os::Place& place_;
  os::File& file_;
  bool may_write_file_ = false;
  bool is_forwarded_ = false;
  LogFile log_;
  Plan plan_;
};

// A quick look, for every open: false means that `path`, whose last part is no link, has no log.
bool may_have_log(int folder, const Path& path, bool exists);

}  // namespace snapshot::log
