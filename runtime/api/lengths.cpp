// The calls that change a file's length, or seek by it. Until a commit, the kernel's may be
// another.

#include <linux/falloc.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "api/closing.h"
#include "api/files.h"
#include "api/handlers.h"
#include "os/descriptor.h"
#include "os/lookup.h"
#include "os/place.h"

namespace snapshot::api {
namespace {

Status resize(region::LockedRegion& locked, std::uint64_t length) {
  if (length > locked->length() && length > os::longest_allowed()) return os::refuse_length();
  return locked->resize(length);
}

// Does what `action`, which is a mode of fallocate's, does to the bytes and the blocks.
Status allocate_blocks(region::LockedRegion& locked, int action, bool keeps_length, Extent extent) {
  const Extent inside = extent.within({0, locked->length()});
  switch (action) {
    case 0:
      return locked->allocate(extent);
    case FALLOC_FL_PUNCH_HOLE:
      return keeps_length ? locked->zero(inside) : Status::quiet(EOPNOTSUPP);
    case FALLOC_FL_ZERO_RANGE:
      if (locked->storage().file().is_in_memory())
        return Status::quiet(EOPNOTSUPP);  // As tmpfs does.
      TRY(locked->zero(inside));
      return locked->allocate(extent);
    case FALLOC_FL_UNSHARE_RANGE:  // It changes no byte.
      return locked->engine().data().times().own_write([&] {
        return os::allocate(locked->storage().file().fd(), action | FALLOC_FL_KEEP_SIZE, extent);
      });
    case FALLOC_FL_COLLAPSE_RANGE:
    case FALLOC_FL_INSERT_RANGE:
      return Status::refused(EOPNOTSUPP, Subject::none,
                             "fallocate cannot move parts of a file while it is managed; move "
                             "them with memmove, and use ftruncate");
    default:
      return Status::quiet(EOPNOTSUPP);
  }
}

std::optional<Status> allocate(int fd, int mode, off_t offset, off_t size) {
  if (offset < 0 || size <= 0) return std::nullopt;
  const Extent extent = {static_cast<std::uint64_t>(offset), static_cast<std::uint64_t>(size)};
  return with_file_to_change(fd, [&](region::LockedRegion& locked) {
    if (!Access(fd).may_write()) return os::allocate(fd, mode, extent);  // The kernel refuses it.
    if (extent.end() > INT64_MAX) return Status::quiet(EFBIG);
    TRY(locked->become_writer());
    TRY(locked->engine().wake());
    const bool keeps_length = (mode & FALLOC_FL_KEEP_SIZE) != 0;
    TRY(allocate_blocks(locked, mode & ~FALLOC_FL_KEEP_SIZE, keeps_length, extent));
    return keeps_length || extent.end() <= locked->length() ? Status::ok()
                                                            : resize(locked, extent.end());
  });
}

// Moves `offset` on to where SEEK_DATA or SEEK_HOLE leads. The end of the file counts as a hole.
Status find_data_or_hole(region::LockedRegion& locked, int whence, off_t& offset) {
  if (offset < 0 || std::cmp_greater_equal(offset, locked->length())) return Status::quiet(ENXIO);
  constexpr Status found = Status::quiet(ECANCELED);
  const Status status =
      locked->for_each_data(Extent::between(offset, locked->length()), [&](Extent data) {
        if (whence == SEEK_HOLE && std::cmp_greater(data.start, offset)) return found;
        offset = static_cast<off_t>(whence == SEEK_HOLE ? data.end() : data.start);
        return whence == SEEK_HOLE ? Status::ok() : found;
      });
  if (status.code() == found.code()) return Status::ok();
  return status.is_ok() && whence == SEEK_DATA ? Status::quiet(ENXIO) : status;
}

}  // namespace

off_t lseek(const Call<off_t>& call, int fd, off_t offset, int whence) {
  if (whence != SEEK_END && whence != SEEK_DATA && whence != SEEK_HOLE) return call.forward();
  std::uint64_t position = 0;
  const auto status = with_file(find_file(fd), [&](region::LockedRegion& locked) {
    if (!Access(fd).is_for_data()) return Status::quiet(EBADF);
    off_t target = offset;
    if (whence != SEEK_END) {
      TRY(find_data_or_hole(locked, whence, target));
    } else if (__builtin_add_overflow(locked->length(), offset, &target)) {
      target = -1;
    }
    return os::seek(fd, target, SEEK_SET, position).quietly();
  });
  return status ? result_of<off_t>(*status, position) : call.forward();
}

int ftruncate(const Call<int>& call, int fd, off_t length) {
  if (length < 0) return call.forward();
  const auto status = with_file_to_change(fd, [&](region::LockedRegion& locked) {
    const Access access(fd);
    if (!access.may_write()) return Status::quiet(access.is_for_data() ? EINVAL : EBADF);
    return resize(locked, length);
  });
  return status ? result_of(*status) : call.forward();
}

int truncate(const Call<int>& call, const char* path, off_t length) {
  const Name name = {AT_FDCWD, path};
  if (length < 0 || !os::program::may_write(name).is_ok()) return call.forward();
  const auto status = with_file(
      find_file(name, 0), [&](region::LockedRegion& locked) { return resize(locked, length); });
  if (status) return result_of(*status);
  Path file;
  struct stat info{};
  const Status found = os::follow_links(AT_FDCWD, path, file, info);
  bool is_shared = false;
  const Status ready = found.is_ok() && S_ISREG(info.st_mode)
                           ? recover_at(AT_FDCWD, file, true, storage::Purpose::replace, &is_shared)
                           : os::unless_absent(found);
  if (!is_shared) return ready.is_ok() ? call.forward() : result_of(ready);
  // A descriptor makes the process a member, for as long as it is open.
  int fd = -1;
  if (result_of(os::program::open(name, O_WRONLY | O_CLOEXEC, 0, fd)) != 0) return -1;
  const int result = ftruncate(call, fd, length);
  const auto close_it = [&] {
    os::File(fd).close();
    return 0;
  };
  return closing({close_it, call.is_instrumented, call.caller}, fd) == 0 ? result : -1;
}

int fallocate(const Call<int>& call, int fd, int mode, off_t offset, off_t size) {
  const auto status = allocate(fd, mode, offset, size);
  return status ? result_of(*status) : call.forward();
}

int posix_fallocate(const Call<int>& call, int fd, off_t offset, off_t size) {
  const auto status = allocate(fd, 0, offset, size);
  return status ? status->code() : call.forward();
}

}  // namespace snapshot::api
