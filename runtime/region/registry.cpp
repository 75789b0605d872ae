#include "region/registry.h"

#include <memory>

#include "region/group.h"
#include "user/closes.h"
#include "user/report.h"

namespace snapshot::region {
namespace {

constinit os::Mutex registry_mutex;
std::atomic<unsigned> region_count = 0;

bool is_used(const Seat& seat, Extent doomed) {
  return seat.region->copy().is_mapped() || has_descriptor(seat, doomed);
}

}  // namespace

bool is_any_managed() { return region_count.load(std::memory_order_acquire) != 0; }

bool has_descriptor(const Seat& seat, Extent doomed) {
  const auto is_for_file = [&](int fd) {
    struct stat info{};
    return !doomed.contains(fd) && !os::is_own(fd) && os::stat(fd, info).is_ok() &&
           seat.is_for(os::FileId::of(info));
  };
  return is_for_file(seat.likely_descriptor) || os::any_descriptor(is_for_file);
}

RegistryLock::RegistryLock() {
  notice_fork();
  registry_mutex.lock();
}

RegistryLock::~RegistryLock() { registry_mutex.unlock(); }

void RegistryLock::forget_holder() { std::construct_at(&registry_mutex); }

Status RegistryLock::begin_region(int fd, os::FileId id, const Path& path, const Start& how,
                                  Seat*& seat) const {
  Seat* inherited = find_seat(id);
  Owned<Region> region;
  Status status = storage::nobody_to_join;
  // Those whom it was about to join may end first.
  constexpr int rounds = 64;
  for (int round = 0; round < rounds && status.code() == storage::nobody_to_join.code(); ++round) {
    seat = free_seat();
    if (seat != nullptr) region = make<Region>(*seat);
    if (!region) return user::report(path.c_str(), "", out_of_memory);
    seat->reset();
    status = region->start(fd, path, how);
    if (status.is_ok()) break;
    const bool had_joined = region->storage().has_joined();
    region.reset();
    seat->clear();
    if (!had_joined) break;
  }
  TRY(status);

  const LockedRegion locked(*seat);
  seat->region = std::move(region);
  seat->set_id(id);
  seat->likely_descriptor = fd;
  if (inherited != nullptr) inherited->set_id({});
  ++region_count;
  return Status::ok();
}

Status RegistryLock::end_region(LockedRegion& locked, const void* caller) const {
  return end_locked(locked.seat(), caller);
}

Status RegistryLock::end_locked(Seat& seat, const void* caller, std::optional<Parting> already) {
  Region& region = *seat.region;
  seat.wait_for_flushes();
  const bool is_member = !region.is_inherited();
  const std::uint64_t last_synced = is_member ? region.commit_number() : 0;
  const Status status = region.report(region.end(Ending::last_close, caller, already));
  if (share::is_wait(status)) return status;
  if (!status.is_ok()) {
    // An outsider's write costs a close nothing if that was to discard anyway.
    if (status.code() != ESTALE || !region.discards_at_end()) user::note_failed_close();
  } else if (is_member && region.commit_number() != last_synced) {
    user::note_unsynced_close(region.storage().path());
  }
  seat.set_id({});
  region.end_turn();
  seat.reset();  // Its threads must leave their sheets before others find the process gone.
  seat.region.reset();
  seat.clear();
  ++seat.serial;
  --region_count;
  return status;
}

Status RegistryLock::end_if_unused(LockedRegion& locked, const void* caller, Extent doomed) const {
  Seat& seat = locked.seat();
  return !seat.region || seat.is_peer || is_used(seat, doomed) ? Status::ok()
                                                               : end_locked(seat, caller);
}

Status RegistryLock::end_peers_if_unused(const void* caller, Extent doomed) const {
  Group group;
  TRY(group.add_peers());
  group.lock();
  bool is_any_used = false;
  group.for_each([&](Seat& seat) { is_any_used = is_any_used || is_used(seat, doomed); });
  Parting parting = Parting::leaves;
  Status result =
      is_any_used ? Status::ok() : group.commit_last(Ending::last_close, caller, parting);
  if (share::is_wait(result)) return result;
  if (!result.is_ok()) user::note_failed_close();
  group.for_each([&](Seat& seat) {
    // One that has been removed need not wait for the others.
    if (is_any_used && (seat.region->storage().has_named_file() || is_used(seat, doomed))) return;
    const Status status = end_locked(seat, caller, parting);
    if (result.is_ok()) result = status;
  });
  return result;
}

void lock_all() LOCKS_UNCHECKED {
  notice_fork();
  registry_mutex.lock();
  for_each_seat([](Seat& seat) LOCKS_UNCHECKED {
    LockedRegion::lock(seat);
    seat.wait_for_flushes();
  });
}

void unlock_all() LOCKS_UNCHECKED {
  for_each_seat([](Seat& seat) LOCKS_UNCHECKED { seat.mutex.unlock(); });
  registry_mutex.unlock();
}

}  // namespace snapshot::region
