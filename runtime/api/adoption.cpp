#include "api/adoption.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cerrno>

#include "api/managing.h"
#include "api/origins.h"
#include "api/views.h"
#include "os/lookup.h"
#include "os/memory.h"
#include "os/paths.h"
#include "os/process.h"
#include "storage/naming.h"
#include "user/report.h"

namespace snapshot::api {
namespace {

using enum PlainMapping;

bool had_writable_mapping(os::FileId id) {
  return had_plain_mapping(id, writable) || had_plain_mapping(id, writable_by_instrumented_code);
}

// On btrfs and overlayfs the list of mappings gives another device than stat does.
Status device_in_list(const os::File& file, std::uint64_t& device) {
  Extent trial = os::quiet_range(page_size());
  TRY(os::map(trial, PROT_NONE, MAP_PRIVATE, file.fd(), 0));
  const Status status = os::for_each_mapping([&](const os::KernelMapping& mapping) {
    if (mapping.range.contains(trial.start)) device = mapping.device;
    return Status::ok();
  });
  os::unmap(trial);
  return status;
}

Status is_mapping_of(const os::KernelMapping& mapping, region::LockedRegion& locked, bool& result) {
  const os::FileId id = locked.seat().id();
  result = mapping.is_shared && mapping.inode == id.inode &&
           !mapping.range.contains(address_of(locked->engine().mapped_file()));
  if (!result || mapping.device == id.device) return Status::ok();
  struct stat info{};
  if (os::stat_at(AT_FDCWD, mapping.path, info).is_ok()) {
    result = os::FileId::of(info) == id;
    return Status::ok();
  }
  std::uint64_t device = 0;
  TRY(device_in_list(locked->storage().file(), device));
  result = mapping.device == device;
  return Status::ok();
}

// True if it cannot tell.
bool may_be_mapped_for_writing(os::FileId id) {
  const auto stop_at_one = [&](const os::KernelMapping& mapping) {
    const bool is_one =
        mapping.is_shared && mapping.inode == id.inode && (mapping.protection & PROT_WRITE) != 0;
    return is_one ? Status::quiet(ECANCELED) : Status::ok();
  };
  return !os::for_each_mapping(stop_at_one).is_ok();
}

}  // namespace

Status path_for_mapping(int fd, const struct stat& info, bool may_be_wanted, Path& path) {
  const Status status = storage::find_path(fd, path);
  if (status.is_ok()) return status;
  if (!os::path_of(fd, path).is_ok()) TRY(path.assign({"descriptor ", Decimal(fd).view()}));
  if (status.code() != ENOENT) return user::report(path.c_str(), "", status);
  if (info.st_nlink != 0 && may_be_wanted) {
    user::say(
        "%s: the file is not protected, since no name of it can be found from here; open it by its "
        "present name, and map it before any chroot or setuid that hides its folder",
        path.c_str());
  } else if (user::settings.is_verbose) {
    user::say("%s: left alone, since it has no name", path.c_str());
  }
  return path.assign({});
}

void note_left_alone(os::FileId id, bool is_writable, bool is_instrumented) {
  if (!is_writable) return note_plain_mapping(id, read_only);
  note_plain_mapping(id, is_instrumented ? writable_by_instrumented_code : writable);
}

Status adopt_mappings(region::LockedRegion& locked) {
  if (!os::may_have_shared_mapping(locked.seat().id().inode)) return Status::ok();
  bool has_list = false;
  const Status status = os::for_each_mapping([&](const os::KernelMapping& mapping) {
    has_list = true;
    bool is_of_file = false;
    TRY(is_mapping_of(mapping, locked, is_of_file));
    if (!is_of_file) return Status::ok();
    if ((mapping.protection & PROT_WRITE) != 0) locked->track_pages();
    return adopt_mapping(locked, mapping);
  });
  if (has_list || !os::unless_absent(status).is_ok()) return status;
  const os::FileId id = locked.seat().id();
  if (had_plain_mapping(id, read_only) || had_writable_mapping(id)) {
    user::say(
        "%s: a mapping that was made before the file was managed cannot be found without /proc, "
        "and if it is still there it is not protected and may show older bytes; mount /proc, or "
        "make the first mapping writable",
        locked->storage().path().c_str());
  }
  return Status::ok();
}

void manage_if_mapped(os::program::Name name, os::FileId id) {
  if (!had_writable_mapping(id) || !region::owns_regions() ||
      !region::check_not_in_runtime().is_ok()) {
    return;
  }
  const region::RegistryLock registry;
  os::File file;
  struct stat info{};
  // Closing an O_PATH descriptor drops no locks.
  if (!may_be_mapped_for_writing(id) ||
      !file.open(name.folder, name.path, O_PATH | O_NOFOLLOW, Subject::file).is_ok() ||
      !file.stat(info).is_ok() || os::FileId::of(info) != id) {
    return;
  }
  region::Seat* seat = nullptr;
  const bool is_instrumented = had_plain_mapping(id, writable_by_instrumented_code);
  // The file has its name either way, and a failure has its message.
  if (!region_for(registry, file.fd(), info, true, is_instrumented, seat).is_ok()) return;
  if (seat == nullptr) return;
  region::LockedRegion locked(*seat);
  // Without the list of mappings, a working copy would hide the program's stores from its reads.
  if (!locked->copy().is_mapped()) best_effort(registry.end_region(locked, nullptr));
}

}  // namespace snapshot::api
