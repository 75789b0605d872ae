#include "log/log_file.h"

#include <fcntl.h>

#include <cerrno>
#include <utility>

#include "log/format.h"
#include "os/process.h"

namespace snapshot::log {
namespace {

// The writer locks as many bytes as its process id, from 0, which tells others who it is.
constexpr Extent any_writer = {0, 1};
constexpr Extent gate = {std::uint64_t{1} << 40, 1};

bool is_denied(Status status) {
  return status.code() == EACCES || status.code() == EPERM || status.code() == EROFS;
}

}  // namespace

Status LogFile::create(const os::Place& file) {
  TRY(place_.find_beside(file, suffix, Subject::log));
  for (bool is_named = false; !is_named;) {
    TRY(place_.open(file_, O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR));
    is_writable_ = true;
    TRY(file_.lock(gate, F_WRLCK));
    TRY(place_.names(file_, is_named));  // A recovery may have come first, and removed it.
  }
  TRY(file_.lock({0, static_cast<std::uint64_t>(os::process_id())}, F_WRLCK));
  return file_.lock(gate, F_UNLCK);
}

Status LogFile::open(os::Place&& place, int& holder) {
  place_ = std::move(place);
  for (bool is_named = false; !is_named;) {
    file_.close();
    holder = 0;
    struct stat info{};
    Status status = place_.stat(info);
    if (status.code() == ENOENT || status.code() == ENAMETOOLONG) return Status::ok();
    TRY(status);
    if (!S_ISREG(info.st_mode)) {
      return Status::refused(EPERM, Subject::log,
                             S_ISLNK(info.st_mode) ? "is a symbolic link; remove it"
                                                   : "is not a regular file; remove it");
    }
    status = place_.open(file_, O_RDWR);
    is_writable_ = status.is_ok();
    if (is_denied(status)) status = place_.open(file_, O_RDONLY);
    // An empty log has nothing to say, and its maker has yet to give it its permissions.
    if (is_denied(status) && info.st_size == 0) return Status::ok();
    if (status.code() == ENOENT) continue;
    TRY(status);
    TRY(file_.lock(gate, is_writable_ ? F_WRLCK : F_RDLCK));
    TRY(find_holder(holder));
    // Last, since a writer that ends removes the name before it lets go of the lock.
    TRY(place_.names(file_, is_named));
  }
  return Status::ok();
}

Status LogFile::find_holder(int& holder) const {
  Extent lock;
  TRY(file_.find_lock(any_writer, lock));
  holder = static_cast<int>(lock.length);
  return Status::ok();
}

Status LogFile::empty() const {
  TRY(file_.truncate(0));
  return file_.sync_data();
}

Status LogFile::remove() {
  bool is_named = false;
  TRY(place_.names(file_, is_named));
  if (!is_named) return Status::ok();
  const Status status = place_.unlink();
  // In a folder that may not be written, an empty log is as good as none.
  return is_denied(status) && is_writable_ ? empty() : status;
}

Status LogFile::set_aside(Path& new_path) {
  TRY(place_.sync());  // Or the file that is gone could come back without its log.
  for (std::size_t number = 1;; ++number) {
    Path ending;
    TRY(ending.assign({".aside", number == 1 ? "" : Decimal(number).view()}));
    os::Place aside;
    TRY(aside.find_beside(place_, ending.view(), Subject::log));
    const Status status = place_.rename_to(aside);
    if (status.code() == EEXIST) continue;
    TRY(status);
    new_path = aside.path();
    return Status::ok();
  }
}

Status LogFile::add_name_beside(const os::Place& file, os::Place& name) const {
  TRY(name.find_beside(file, suffix, Subject::log));
  TRY(place_.link_to(name));
  const Status status = name.sync();
  if (!status.is_ok()) best_effort(name.unlink());  // The first failure is the one to report.
  return status;
}

Status LogFile::keep_only(os::Place&& name) {
  const Status status = remove();
  place_ = std::move(name);
  return status;
}

bool is_trusted(const struct stat& log, const struct stat& file, const struct stat& folder,
                bool may_write_file) {
  if (log.st_uid == 0 || log.st_uid == file.st_uid || (file.st_mode & S_IWOTH) != 0) return true;
  if (log.st_uid == os::effective_user() && may_write_file) return true;
  // Only a member can give a file to a group, unless the folder does it for anyone.
  const bool group_is_free = (folder.st_mode & S_ISGID) != 0 && (folder.st_mode & S_IWOTH) != 0;
  return (file.st_mode & S_IWGRP) != 0 && log.st_gid == file.st_gid && !group_is_free;
}

}  // namespace snapshot::log
