// The C API, but for commits and transactions.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "api/addresses.h"
#include "api/entries.h"
#include "api/files.h"
#include "api/lifecycle.h"
#include "api/managing.h"
#include "api/origins.h"
#include "api/streams.h"
#include "api/writes.h"
#include "snapshot/snapshot.h"
#include "user/report.h"

// As instrumented code calls them.
extern "C" {
int __snapshot_open(const char* path, int flags, mode_t mode);
void* __snapshot_mmap(void* at, size_t size, int protection, int flags, int fd, off_t offset);
int __snapshot_munmap(void* at, size_t size);
int __snapshot_ftruncate(int fd, off_t length);
int __snapshot_fallocate(int fd, int mode, off_t offset, off_t size);
int __snapshot_close(int fd);
}

using namespace snapshot;

int snapshot_manage(int fd, unsigned flags) {
  if ((flags & ~(SNAPSHOT_SHARED | SNAPSHOT_PAGES | SNAPSHOT_DISCARD)) != 0) {
    return api::misuse(
        "snapshot_manage has only the flags SNAPSHOT_SHARED, SNAPSHOT_PAGES and SNAPSHOT_DISCARD");
  }
  api::start_up();
  const region::Start how = {.is_instrumented = (flags & SNAPSHOT_PAGES) == 0,
                             .is_new = api::is_newly_made(fd),
                             .is_shared = (flags & SNAPSHOT_SHARED) != 0};
  return api::result_of(api::manage(fd, how, [&](region::Region& region) {
    TRY(region.become_writer());
    if ((flags & SNAPSHOT_PAGES) != 0) region.insist_on_pages();
    if ((flags & SNAPSHOT_DISCARD) != 0) region.discard_at_end();
    return how.is_shared ? region.share(true) : Status::ok();
  }));
}

int snapshot_open(const char* path, int flags, unsigned mode) {
  if (!api::are_calls_wrapped()) api::leave_streams_alone();
  return __snapshot_open(path, flags, mode);
}

void* snapshot_map(void* at, size_t length, int protection, int flags, int fd, int64_t offset) {
  return __snapshot_mmap(at, length, protection, flags, fd, offset);
}

int snapshot_unmap(void* addr, size_t length) { return __snapshot_munmap(addr, length); }

int snapshot_get_length(int fd, uint64_t* length) {
  struct stat info{};
  if (api::result_of(os::stat(fd, info)) != 0) return -1;
  std::uint64_t found = info.st_size;
  const auto status = api::with_file(api::find_file(fd), [&](region::LockedRegion& locked) {
    found = locked->length();
    return Status::ok();
  });
  *length = found;
  api::wrote(length, sizeof *length);
  return api::result_of(status.value_or(Status::ok()));
}

int snapshot_set_length(int fd, uint64_t length) {
  return __snapshot_ftruncate(fd, static_cast<off_t>(length));
}

int snapshot_allocate(int fd, int mode, uint64_t offset, uint64_t length) {
  return __snapshot_fallocate(fd, mode, static_cast<off_t>(offset), static_cast<off_t>(length));
}

int snapshot_close(int fd) { return __snapshot_close(fd); }

int snapshot_commit_number(const void* addr, uint64_t* number) {
  std::uint64_t found = 0;
  const auto status =
      api::with_address(addr, [&](region::Region& region, std::uint64_t /*offset*/) {
        TRY(region.join());
        TRY(region.engine().wake());
        found = region.commit_number();
        return Status::ok();
      });
  if (!status) return api::not_managed();
  if (api::result_of(*status) != 0) return -1;
  *number = found;
  api::wrote(number, sizeof *number);
  return 0;
}

int snapshot_check_file(const void* addr) {
  const auto status = api::with_address(addr, [](region::Region& region, std::uint64_t /*offset*/) {
    // A child knows nothing of the file's time until it takes part.
    if (region.is_inherited()) return Status::ok();
    TRY(region.storage().check_not_replaced());
    return region.engine().data().check_untouched();
  });
  return status ? api::result_of(*status) : api::not_managed();
}

int snapshot_mark(const void* addr, size_t length) {
  if (api::seat_at(addr) == nullptr) return api::not_managed();
  track::mark(addr, std::min(length, UINT64_MAX - address_of(addr)));
  return 0;
}

int snapshot_is_managed(const void* addr) {
  return track::address_map::find(address_of(addr)).tracker != nullptr ? 1 : 0;
}

const char* snapshot_last_error() {
  api::start_up();
  return user::last_error();
}

void snapshot_set_last_error(const char* text) {
  api::start_up();
  user::set_last_error(text != nullptr ? text : "");
}
