#include "api/naming.h"

namespace snapshot::api {

using region::LockedRegion;
using region::Seat;

Found if_own(Found found) {
  return found && !found.seat->is_inherited && region::owns_regions() ? found : Found();
}

std::optional<Status> with_names(Found found, NamesAction action) {
  if (!found) return std::nullopt;
  TRY(region::check_not_in_runtime());
  const region::RegistryLock registry;
  LockedRegion locked(*found.seat);
  if (!found.seat->is_for(found.id)) return std::nullopt;
  found.seat->wait_for_flushes();
  if (locked->is_shared()) locked->storage().follow_others();
  locked->try_to_wake();  // It may be harder afterwards, with other names or rights.
  return locked->report(action(locked));
}

void with_all_names(NamesAction action) {
  if (!region::is_any_managed() || track::this_thread.is_in_runtime) return;
  region::for_each_seat([&](Seat& seat) {
    const os::FileId id = seat.id();
    if (id.inode != 0) with_names(if_own({&seat, id}), action);
  });
}

Status unless_stranded(LockedRegion& locked, Status status) {
  if (!status.is_ok() && !locked->storage().can_be_recovered()) locked->engine().stop();
  return status;
}

Found find_by_log(os::FileId log) {
  Found found;
  with_all_names([&](LockedRegion& locked) {
    struct stat info{};
    if (locked->storage().log().stat(info).is_ok() && os::FileId::of(info) == log) {
      found = {&locked.seat(), locked.seat().id()};
    }
    return Status::ok();
  });
  return found;
}

// The program's copy of the file has the latest stores, which older records would write over.
void prepare_log_for_reading(int fd) {
  struct stat info{};
  if (!region::is_any_managed() || !os::stat(fd, info).is_ok()) return;
  with_names(find_by_log(os::FileId::of(info)),
             [](LockedRegion& locked) { return locked->make_complete(); });
}

}  // namespace snapshot::api
