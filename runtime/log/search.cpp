#include "log/search.h"

#include <fcntl.h>

#include <utility>

#include "log/format.h"
#include "log/log_file.h"
#include "os/lookup.h"

namespace snapshot::log {
namespace {

// A copy of a whole device has the same births as the original, and its attribute leads to the
// original's log. An overlay gives each of its layers a device number, but all its folders one.
Status is_on_same_device(const os::Place& file, const os::Place& log, bool& result) {
  struct stat of_file{};
  struct stat of_log{};
  TRY(file.stat(of_file));
  TRY(log.stat(of_log));
  result = of_file.st_dev == of_log.st_dev || file.folder_id().device == log.folder_id().device;
  return Status::ok();
}

// The attribute is only a hint: a copy of the file has it too, and the log may be long gone.
Status is_log_of(const os::Place& file, const Standing& standing, const os::Place& log,
                 bool& result) {
  os::File candidate;
  Header header;
  os::Birth of_log;
  std::uint64_t length = 0;
  TRY(log.open(candidate, O_RDONLY));
  TRY(candidate.read(0, mutable_bytes_of(header)));
  TRY(candidate.birth(of_log));
  TRY(candidate.length(length));
  // Whoever emptied it may have been killed before that was durable. It may as well be another
  // file's, so a failure here must not keep this one from being opened.
  if (length == 0) best_effort(agree_with_device(candidate));

  os::File handle;
  os::Birth of_file;
  TRY(file.open(handle, O_PATH));  // Closing this kind of descriptor drops no locks.
  TRY(handle.birth(of_file));
  // A log has no header at the start and the end of a run. Then the label knows it, or its writer.
  bool is_own = header.magic == magic ? header.file == of_file : standing.needs(of_log);
  if (!is_own && header.magic != magic) TRY(is_claimed(candidate, of_file, is_own));
  return is_own ? is_on_same_device(file, log, result) : Status::ok();
}

}  // namespace

bool may_have_log(int folder, const Path& path, bool exists) {
  const auto may_be_there = [](Status status) {
    return status.is_ok() || !os::unless_absent(status).is_ok();
  };
  struct stat info{};
  if (may_be_there(os::stat_beside(folder, path, suffix, info))) return true;
  // A file that needs a log has this attribute too, so the label need not be read.
  Path forwarding;
  return exists &&
         may_be_there(os::read_attribute(folder, path.c_str(), forwarding_attribute, forwarding));
}

Status find_log(const os::Place& file, const Standing& standing, os::Place& log,
                bool& is_forwarded) {
  is_forwarded = false;
  TRY(log.find_beside(file, suffix, Subject::log));
  Path path;
  Status status =
      os::read_attribute(file.folder().fd(), file.path().name(), forwarding_attribute, path);
  if (!status.is_ok() || !is_log_name(path.view()) || path.view() == log.path().view()) {
    return os::unless_absent(status);
  }
  os::Place elsewhere;
  status = elsewhere.find(AT_FDCWD, path.c_str(), Subject::log);
  if (status.is_ok() && elsewhere.path().view() != log.path().view()) {
    status = is_log_of(file, standing, elsewhere, is_forwarded);
  }
  if (is_forwarded) log = std::move(elsewhere);
  return os::unless_absent(status);
}

Status make_durable(const os::File& file) { return file.sync_data(); }

Status agree_with_device(const os::File& log) {
  TRY(make_durable(log));
  log.drop_cache();
  return Status::ok();
}

}  // namespace snapshot::log
