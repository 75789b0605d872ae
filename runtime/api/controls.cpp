// fcntl and ioctl. Most of their commands have nothing to do with a file's bytes or length.

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>

#include "api/bystanders.h"
#include "api/copies.h"
#include "api/files.h"
#include "api/handlers.h"
#include "log/pins.h"
#include "os/descriptor.h"

namespace snapshot::api {
namespace {

// The older spellings of fallocate that zero a range, which no header of the kernel's gives:
// FS_IOC_UNRESVSP, FS_IOC_UNRESVSP64 and FS_IOC_ZERO_RANGE.
using SpaceRequest = char[48];
constexpr unsigned unreserve = _IOW('X', 41, SpaceRequest);
constexpr unsigned unreserve64 = _IOW('X', 43, SpaceRequest);
constexpr unsigned zero_range = _IOW('X', 57, SpaceRequest);

// A program that locks all of its file must not wait for a reader's early pin, which lies far past
// the end.
void end_short_of_pins(int fd, off_t& length) {
  if (length == 0 && log::has_early_pin(fd)) length = static_cast<off_t>(log::pin_bytes.start / 2);
}

// A write lock may leave no room for early pins, so readers must find a log.
void make_way_for_readers(const Found& found) {
  const int saved_errno = errno;
  with_file(found, [](region::LockedRegion& locked) {
    locked->try_to_wake();
    return Status::ok();
  });
  errno = saved_errno;
}

// A lock's range may count from the file's end, and the kernel's idea of that may be another.
int lock_range(const Call<int>& call, int fd, int command, void*& argument) {
  auto* programs = static_cast<struct flock*>(argument);
  const Found found = may_be_managed(fd) ? find_file(fd) : Found();
  // Most locks are given at once, and then cost no look for pins.
  if (!found && (command == F_SETLK || command == F_OFD_SETLK)) {
    const int saved_errno = errno;
    const int result = call.forward();
    if (result == 0 || errno != EAGAIN || !log::has_early_pin(fd)) return result;
    errno = saved_errno;
  }
  if ((!found && !log::has_early_pin(fd)) || !os::is_usable(programs, os::Use::read)) {
    return call.forward();
  }
  struct flock request = *programs;
  if (request.l_type == F_WRLCK) {
    end_short_of_pins(fd, request.l_len);
    make_way_for_readers(found);
  }
  const auto status =
      with_file(request.l_whence == SEEK_END ? found : Found(), [&](region::LockedRegion& locked) {
        request.l_whence = SEEK_SET;
        const bool overflows =
            __builtin_add_overflow(programs->l_start, locked->length(), &request.l_start);
        return overflows ? Status::quiet(EOVERFLOW) : Status::ok();
      });
  if (status && result_of(*status) != 0) return -1;
  if (!status && request.l_len == programs->l_len) return call.forward();
  argument = &request;
  const int result = call.forward();
  argument = programs;
  if (result != 0 || (command != F_GETLK && command != F_OFD_GETLK)) return result;
  programs->l_type = request.l_type;
  if (request.l_type != F_UNLCK) *programs = request;
  return 0;
}

// The kernel gives a write lease only to the file's one open description.
int set_lease(const Call<int>& call, int fd, int type) {
  const int result = call.forward();
  if (result == 0 || errno != EAGAIN || type != F_WRLCK) return result;
  with_file(find_file(fd), [](region::LockedRegion& /*locked*/) {
    return Status::refused(EAGAIN, Subject::none,
                           "cannot take a lease on it while it is managed, since Snapshot has it "
                           "open too; use a lock, or leave the file out with SNAPSHOT_EXCLUDE");
  });
  return result;
}

int count_unread(const Call<int>& call, int fd, int* count) {
  if (call.forward() != 0) return -1;
  if (!may_be_managed(fd)) return 0;
  const auto status = with_file(find_file(fd), [&](region::LockedRegion& locked) {
    std::uint64_t position = 0;
    TRY(os::seek(fd, 0, SEEK_CUR, position));
    *count = static_cast<int>(locked->length() - position);
    return Status::ok();
  });
  return result_of(status.value_or(Status::ok()));
}

// Returns nothing if the call is the kernel's to make.
std::optional<Status> control_file(int fd, unsigned request, void* argument, const void* caller) {
  switch (request) {
    case FICLONE:
      return clone_range({static_cast<int>(address_of(argument)), 0, 0, 0}, fd, caller);
    case FICLONERANGE: {
      const auto* range = static_cast<const file_clone_range*>(argument);
      return os::is_usable(range, os::Use::read) ? clone_range(*range, fd, caller) : std::nullopt;
    }
    case FS_IOC_FIEMAP:
      // Uncommitted bytes have no blocks, and a program that copies only blocks would leave them
      // out. This is the answer of a file system that cannot say, so programs are ready for it.
      return with_file(find_file(fd),
                       [](region::LockedRegion&) { return Status::quiet(EOPNOTSUPP); });
    case unreserve:
    case unreserve64:
    case zero_range:
      return with_file_to_change(fd, [](region::LockedRegion& /*locked*/) {
        return Status::refused(EOPNOTSUPP, Subject::none,
                               "this ioctl cannot zero a file while it is managed; use fallocate");
      });
    default:
      return std::nullopt;
  }
}

}  // namespace

int fcntl(const Call<int>& call, int fd, int command, void*& argument) {
  const auto number = static_cast<int>(address_of(argument));
  switch (command) {
    case F_OFD_SETLK:
    case F_OFD_SETLKW:
    case F_OFD_GETLK:
    case F_GETLK:
    case F_SETLK:
    case F_SETLKW:
      return lock_range(call, fd, command, argument);
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
      begin_descriptor_era();
      return call.forward();
    case F_SETLEASE:
      return set_lease(call, fd, number);
    case F_SETFL:
      note_status_flags(number);
      return call.forward();
    default:
      return call.forward();
  }
}

int lockf(const Call<int>& call, int fd, int command, off_t& length) {
  if (command == F_LOCK || command == F_TLOCK) {
    end_short_of_pins(fd, length);
    if (may_be_managed(fd)) make_way_for_readers(find_file(fd));
  }
  return call.forward();
}

int ioctl(const Call<int>& call, int fd, unsigned long request, void* argument) {
  const auto command = static_cast<unsigned>(request);  // The kernel ignores the upper half.
  if (command == FIONREAD) return count_unread(call, fd, static_cast<int*>(argument));
  const auto status = control_file(fd, command, argument, call.caller);
  return status ? result_of(*status) : call.forward();
}

}  // namespace snapshot::api
