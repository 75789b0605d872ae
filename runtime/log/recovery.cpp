#include "log/recovery.h"

#include <fcntl.h>

#include <cerrno>
#include <utility>

#include "os/lookup.h"

namespace snapshot::log {
namespace {

// Nothing may be concluded from a log that a power cut could still change. After a flush that
// failed, the cache holds records that the device lacks and that no later flush will write.
Status agree_with_device(const os::File& log) {
  TRY(log.sync_data());
  log.drop_cache();
  return Status::ok();
}

}  // namespace

bool may_have_log(int folder, const Path& path, bool exists) {
  Path other;
  struct stat info{};
  const auto may_be_there = [](Status status) {
    return status.is_ok() || !os::unless_absent(status).is_ok();
  };
  if (other.assign({path.view(), suffix}).is_ok() &&
      may_be_there(os::stat_at(folder, other.c_str(), info))) {
    return true;
  }
  return exists &&
         may_be_there(os::read_attribute(folder, path.c_str(), forwarding_attribute, other));
}

Status Recovery::find_forwarded_log(os::Place& log, bool& found) const {
  found = false;
  Path path;
  os::File candidate;
  // The attribute is only a hint: a copy of the file has it too, and the log may be long gone.
  Status status =
      os::read_attribute(place_.folder().fd(), place_.path().name(), forwarding_attribute, path);
  if (!status.is_ok() || !path.view().ends_with(suffix)) return os::unless_absent(status);
  status = log.find(AT_FDCWD, path.c_str(), Subject::log);
  const std::string_view name = log.path().view();
  if (!status.is_ok() || name.substr(0, name.size() - suffix.size()) == place_.path().view()) {
    return os::unless_absent(status);
  }
  Header header;
  status = log.open(candidate, O_RDONLY);
  if (status.is_ok()) status = candidate.read(0, mutable_bytes_of(header));
  if (!status.is_ok()) return os::unless_absent(status);
  os::File file;
  os::Birth birth;
  TRY(place_.open(file, O_PATH));  // Closing this kind of descriptor drops no locks.
  TRY(file.birth(birth));
  // A copy of the whole device has the same births, and its attribute leads to the original's log.
  struct stat of_file{};
  struct stat of_log{};
  TRY(file.stat(of_file));
  TRY(candidate.stat(of_log));
  found = header.magic == magic && header.file == birth && of_file.st_dev == of_log.st_dev;
  // Whoever emptied it may have been killed before that was durable. It may as well be another
  // file's, so a failure here must not keep this one from being opened.
  if (S_ISREG(of_log.st_mode) && of_log.st_size == 0) best_effort(agree_with_device(candidate));
  return Status::ok();
}

Status Recovery::find_log() {
  os::Place log;
  TRY(find_forwarded_log(log, is_forwarded_));
  if (!is_forwarded_) TRY(log.find_beside(place_, suffix, Subject::log));
  return log_.open(std::move(log), plan_.holder);
}

Status Recovery::open_file() {
  Status status = file_.is_open() ? Status::ok() : place_.open(file_, O_RDWR);
  TRY(os::unless_absent(status));
  if (!status.is_ok() && status.code() != ENOENT) status = place_.open(file_, O_RDONLY);
  if (status.code() == ENOENT) return Status::ok();
  TRY(status);
  int flags = 0;
  TRY(os::status_flags(file_.fd(), flags));
  may_write_file_ = (flags & O_ACCMODE) == O_RDWR;
  return Status::ok();
}

Status Recovery::check_owner() {
  struct stat log{};
  struct stat file{};
  struct stat folder{};
  TRY(log_.file().stat(log));
  TRY(file_.stat(file));
  TRY(log_.place().folder().stat(folder));
  if (!S_ISREG(file.st_mode))
    return Status::refused(EINVAL, Subject::file, "is not a regular file");
  if (log.st_size != 0 && !is_trusted(log, file, folder, may_write_file_)) {
    plan_.verdict = Verdict::damaged;
    plan_.problem = Status::refused(EPERM, Subject::log,
                                    "belongs to user %u, who may not write the file", log.st_uid);
  }
  return Status::ok();
}

Status Recovery::examine() {
  plan_ = {};
  TRY(find_log());
  if (!log_.is_open()) return Status::ok();
  if (plan_.holder != 0) {
    plan_.verdict = Verdict::in_use;
    plan_.problem = Status::refused(EBUSY, Subject::none, "process %u is writing it", plan_.holder);
    return Status::ok();
  }
  TRY(open_file());
  if (!file_exists()) {
    plan_.verdict = Verdict::replaced;
    plan_.problem = Status::refused(ESTALE, Subject::log, "was written for a file that is gone");
    return Status::ok();
  }
  TRY(check_owner());
  if (!plan_.problem.is_ok()) return Status::ok();
  if (may_write()) TRY(agree_with_device(log_.file()));
  return make_plan(log_.file(), file_, plan_);
}

Status Recovery::repair(bool keep_half_made) {
  if (!may_write())
    return Status::failed(EACCES, "write", may_write_file_ ? Subject::log : Subject::file);
  // Even with no records: what a killed writer put in the file may not be on the device yet.
  TRY(carry_out(plan_, log_.file(), file_));
  if (plan_.verdict == Verdict::half_made && !keep_half_made && !is_forwarded_) {
    TRY(place_.unlink());
    TRY(place_.sync());  // Or the file could come back without the log that condemns it.
    file_.close();
  }
  if (plan_.header.magic != 0) TRY(log_.empty());
  return discard_log();
}

Status Recovery::repair_copy(const os::File& copy) const {
  return carry_out(plan_, log_.file(), copy);
}

Status Recovery::set_log_aside(Path& new_path) {
  TRY(log_.set_aside(new_path));
  drop_forwarding();
  return Status::ok();
}

Status Recovery::discard_log() {
  TRY(log_.remove());
  drop_forwarding();
  return Status::ok();
}

void Recovery::drop_forwarding() const {
  // One that stays leads nowhere, and only slows the file's opens.
  if (file_exists()) best_effort(file_.remove_attribute(forwarding_attribute));
}

}  // namespace snapshot::log
