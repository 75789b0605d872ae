// The calls that commit.

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <span>

#include "api/addresses.h"
#include "api/files.h"
#include "api/handlers.h"
#include "api/origins.h"
#include "api/ranges.h"
#include "api/transfers.h"
#include "os/descriptor.h"
#include "os/memory.h"
#include "region/group.h"
#include "snapshot/snapshot.h"
#include "user/report.h"

namespace snapshot::api {
namespace {

namespace address_map = track::address_map;
using track::View;

region::CommitOptions options_for(const Call<int>& call) {
  return {.is_relaxed = user::settings.is_relaxed, .caller = call.caller};
}

// The kernel ignores MS_ASYNC, so programs use it freely, and here each call waits for the disk.
[[gnu::noinline]] void suggest_relaxed_commits(const View& view) {
  static constinit std::atomic<bool> has_suggested = false;
  region::Seat* seat = region::Seat::of(view);
  if (seat == nullptr || !seat->commits_sleep || user::settings.is_relaxed ||
      track::this_thread.is_in_runtime || has_suggested.exchange(true)) {
    return;
  }
  const region::LockedRegion locked(*seat);
  if (!seat->region) return;
  user::say(
      "%s: msync with MS_ASYNC makes a durable commit, which waits for the disk; if a power cut "
      "may lose the latest commits, set SNAPSHOT_DURABILITY=relaxed",
      locked->storage().path().c_str());
}

[[gnu::noinline]] int commit_range(const Call<int>& call, Extent range, int flags) {
  if (!is_managed(range)) return call.forward();
  if ((flags & MS_INVALIDATE) != 0 && os::is_locked(range)) {
    return result_of(Status::quiet(EBUSY));  // As the kernel does.
  }
  const Status status = address_map::for_each(range, [&](const View& view) {
    return view.tracker != nullptr
               ? region::commit(*region::Seat::of(view), view.range.start, options_for(call))
               : Status::ok();
  });
  // The kernel passes over private mappings, syncs the rest, and finds the holes.
  return status.is_ok() ? call.forward() : result_of(status);
}

// Commits each file that this process manages and `is_wanted` accepts, even after one has failed.
Status commit_files(const void* caller, FunctionRef<bool(const os::File&)> is_wanted) {
  Status result;
  region::for_each_seat([&](region::Seat& seat) {
    if (seat.is_inherited || !region::owns_regions()) return;
    const auto status = with_file(find_file(seat.id()), [&](region::LockedRegion& locked) {
      return is_wanted(locked->storage().file()) ? locked.commit({.caller = caller}) : Status::ok();
    });
    if (status && !status->is_ok()) result = *status;
  });
  return result;
}

bool are_commit_flags(unsigned flags) {
  return (flags & ~(SNAPSHOT_RELAXED | SNAPSHOT_THREAD)) == 0;
}

int refuse_flags() {
  return misuse("snapshot_commit has only the flags SNAPSHOT_RELAXED and SNAPSHOT_THREAD");
}

region::CommitOptions options_for(unsigned flags, const void* caller) {
  return {.scope = (flags & SNAPSHOT_THREAD) != 0 ? region::Scope::thread : region::Scope::file,
          .is_relaxed = (flags & SNAPSHOT_RELAXED) != 0,
          .ends_transaction = true,
          .caller = caller};
}

int commit_one(const void* address, unsigned flags, const void* caller) {
  region::Seat* seat = seat_at(address);
  if (seat == nullptr) return not_managed();
  if (!are_commit_flags(flags)) return refuse_flags();
  return result_of(region::commit(*seat, address_of(address), options_for(flags, caller)));
}

int commit_several(std::span<const void* const> addresses, unsigned flags, const void* caller) {
  if (result_of(region::check_not_in_runtime()) != 0) return -1;
  const region::SparePages::RoundIfDue round;
  bool are_managed = true;
  const auto gather = [&](region::Group& group) {
    for (const void* address : addresses) {
      region::Seat* seat = seat_at(address);
      are_managed = seat != nullptr;
      TRY(are_managed ? group.add(*seat) : Status::quiet(EINVAL));
    }
    return Status::ok();
  };
  const auto commit = [&](region::Group& group) {
    return group.commit(options_for(flags, caller));
  };
  const Status status = share::patiently([&] { return region::with_group(gather, commit); });
  return are_managed ? result_of(status) : not_managed();
}

}  // namespace

[[gnu::flatten]] int msync(const Call<int>& call, void* at, size_t size, int flags) {
  pthread_testcancel();
  constexpr int both = MS_SYNC | MS_ASYNC;
  const Extent bytes = {address_of(at), size};
  if (bytes.start % page_size() != 0 || (flags & ~(both | MS_INVALIDATE)) != 0 ||
      (flags & both) == both) {
    return call.forward();
  }
  const View first = track::view_of(bytes.start);
  if ((flags & MS_ASYNC) != 0 && user::settings.is_verbose) [[unlikely]] {
    suggest_relaxed_commits(first);
  }
  if (first.tracker == nullptr || size > first.range.end() - bytes.start ||
      (flags & MS_INVALIDATE) != 0) [[unlikely]] {
    return commit_range(call, pages_at(at, std::max(size, size_t{1})), flags);
  }
  return result_of(region::commit(*region::Seat::of(first), bytes.start, options_for(call)));
}

std::optional<Status> commit_descriptor(int fd, const void* caller) {
  return with_file(find_file(fd), [&](region::LockedRegion& locked) {
    if (!Access(fd).is_for_data()) return Status::quiet(EBADF);
    return locked.commit({.is_relaxed = user::settings.is_relaxed, .caller = caller});
  });
}

int fsync(const Call<int>& call, int fd) {
  pthread_testcancel();
  if (const auto status = commit_descriptor(fd, call.caller)) return result_of(*status);
  note_kept(fd);
  return call.forward();
}

void sync(const Call<void>& call) {
  // It has no way to fail, but a failure has its message.
  best_effort(commit_files(call.caller, [](const os::File& /*file*/) { return true; }));
  call.forward();
}

int syncfs(const Call<int>& call, int fd) {
  if (!region::is_any_managed() || !Access(fd).is_for_data()) return call.forward();
  const Status status = commit_files(
      call.caller, [&](const os::File& file) { return os::share_file_system(fd, file.fd()); });
  return result_of(status, call.forward());
}

// Only a call that waits for the writes which it starts promises anything. The rest are hints.
int sync_file_range(const Call<int>& call, int fd, off_t /*offset*/, off_t /*size*/,
                    unsigned flags) {
  constexpr unsigned writes_and_waits = SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
  if (call.forward() != 0) return -1;
  if ((flags & writes_and_waits) != writes_and_waits) return 0;
  return result_of(commit_descriptor(fd, call.caller).value_or(Status::ok()));
}

}  // namespace snapshot::api

using namespace snapshot;

[[gnu::flatten]] int snapshot_commit(const void* addr, unsigned flags) {
  return api::commit_one(addr, flags, __builtin_return_address(0));
}

int snapshot_commit_all(const void* const* addrs, size_t count, unsigned flags) {
  const void* caller = __builtin_return_address(0);
  if (addrs == nullptr && count != 0) return api::not_managed();
  if (!api::are_commit_flags(flags)) return api::refuse_flags();
  if (count == 0) return 0;
  const std::span addresses(addrs, count);
  const auto is_in_first = [&](const void* addr) {
    return api::seat_at(addr) == api::seat_at(*addrs);
  };
  return std::ranges::all_of(addresses, is_in_first)
             ? api::commit_one(*addrs, flags, caller)
             : api::commit_several(addresses, flags, caller);
}
