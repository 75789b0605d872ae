#include "region/seat.h"

#include <cerrno>
#include <optional>

#include "engine/limits.h"
#include "os/memory.h"
#include "os/process.h"
#include "region/group.h"
#include "share/waiting.h"
#include "user/report.h"

namespace snapshot::region {
namespace {

// Tries a thread's own commit without the file's lock.
[[gnu::noinline, gnu::flatten]] Status commit_in_lane(Seat& seat) {
  notice_fork();
  const CommitOptions options = {
      .scope = Scope::thread, .is_in_lane = true, .own = track::existing_list(seat)};
  if (options.own == nullptr) return Committer::needs_file_lock;
  const InRuntime in_runtime;
  if (!seat.lanes_are_open.load(std::memory_order_relaxed)) {
    // Whoever holds the lock may be about to open them. Going in after it would close them again,
    // and two threads could keep each other from their lanes for ever.
    if (!seat.mutex.is_locked()) return Committer::needs_file_lock;
    seat.is_contended.store(true, std::memory_order_relaxed);
    const os::Guard wait(seat.mutex);
  }
  const os::Guard guard(options.own->lock);
  // Now and then a commit takes the lock, and the lanes stay shut unless threads still meet there.
  if (!seat.lanes_are_open || options.own->lane == 0 || ++options.own->lane_commits == 0) {
    return Committer::needs_file_lock;
  }
  const Status status = seat.region->committer().commit(options);
  return status.is_ok() ? status : seat.region->report(status);
}

Status commit_with_lock(Seat& seat, std::uint64_t address, const CommitOptions& options) {
  // A handler that wants to commit would nearly always find one that sleeps in progress.
  std::optional<os::SignalBlock> block;
  if (seat.commits_sleep.load(std::memory_order_relaxed) && !options.is_relaxed) block.emplace();
  LockedRegion locked(seat);
  // If the mapping has gone meanwhile, so has the region, or that is another file's.
  const bool is_gone =
      !seat.region || (!os::is_alone() && track::view_of(address).tracker != &seat);
  if (is_gone) return Status::quiet(ENOMEM);
  return locked.commit(options);
}

}  // namespace

void Seat::clear() {
  set_old_bytes(nullptr);
  reset();
  is_inherited = is_shared = is_peer = false;
  is_spent |= !os::renew({address_of(&board), share::Board::size}).is_ok();
}

Status refuse_reentry() {
  constexpr const char* text =
      "a signal handler cannot use a managed file while its thread is in a commit; block the "
      "signal round msync, or only set a flag in the handler";
  user::say("%s", text);
  user::set_last_error(text);
  return Status::quiet(EDEADLK);
}

Status commit(Seat& seat, std::uint64_t address, const CommitOptions& options) {
  TRY(check_not_in_runtime());
  const SparePages::RoundIfDue round;
  const bool sleeps = seat.commits_sleep.load(std::memory_order_relaxed);
  if (options.scope == Scope::thread && !sleeps) {
    const Status status = commit_in_lane(seat);
    if (status.code() != Committer::needs_file_lock.code()) return status;
  }
  return share::patiently([&] { return commit_with_lock(seat, address, options); });
}

Status LockedRegion::commit(const CommitOptions& options) {
  if (seat_.is_peer.load(std::memory_order_relaxed)) [[unlikely]]
    return commit_with_peers(options);
  return seat_.region->is_undisturbed() ? commit_now(options) : commit_among_others(options);
}

[[gnu::noinline]] Status LockedRegion::commit_among_others(CommitOptions options) {
  Region& region = *seat_.region;
  TRY(region.report(region.admit_commit()));
  if (region.is_inherited()) return Status::ok();
  // A commit that failed, or whose process died, may have taken this thread's marks.
  if (seat_.board.commons.has_leftovers) options.scope = Scope::file;
  unconcluded_ = &options;
  const Status status = commit_now(options);
  if (std::exchange(unconcluded_, nullptr) != nullptr && status.is_ok()) {
    region.conclude_commit(options);
  }
  return status;
}

[[gnu::noinline]] Status LockedRegion::commit_with_peers(const CommitOptions& options)
    LOCKS_UNCHECKED {
  end_turn();
  state_ = State::unlocked;
  seat_.mutex.unlock();
  return with_peers([&](Group& group) { return group.commit(options); });
}

Status LockedRegion::commit_now(const CommitOptions& options) {
  Region& region = *seat_.region;
  Status status = options.scope == Scope::thread ? commit_own(options)
                                                 : region.committer().commit(options, this);
  if (!status.is_ok()) [[unlikely]] {
    status = region.report(status);
  }
  if (state_ == State::waiting) --seat_.waiters;
  return status;
}

// The analysis cannot follow a lock that a callback may release.
[[gnu::noinline]] Status LockedRegion::commit_own(CommitOptions options) LOCKS_UNCHECKED {
  Committer& committer = seat_.region->committer();
  own_ = options.own = track::own_list(seat_);
  if (own_ == nullptr) return out_of_memory;
  own_->lock.lock();
  const Status status = committer.commit(options, this);
  if (own_ == nullptr) return status;
  std::exchange(own_, nullptr)->lock.unlock();
  if (seat_.is_contended.load(std::memory_order_relaxed) || engine::limits.opens_lanes_at_once) {
    seat_.is_contended = false;
    if (status.is_ok() && committer.open_lane(*options.own)) seat_.lanes_are_open = true;
  }
  return status;
}

// The region stays for as long as this thread counts as a waiter.
void LockedRegion::let_go() LOCKS_UNCHECKED {
  if (own_ != nullptr) std::exchange(own_, nullptr)->lock.unlock();
  // The next transaction may begin now, and share the flush.
  if (unconcluded_ != nullptr) seat_.region->conclude_commit(*std::exchange(unconcluded_, nullptr));
  end_turn();
  ++seat_.waiters;
  serial_ = seat_.serial;
  state_ = State::waiting;
  seat_.mutex.unlock();
}

// Whoever has the lock may be waiting for the waiters, to end the region. That applies the commit.
bool LockedRegion::take_again() LOCKS_UNCHECKED {
  --seat_.waiters;
  lock(seat_);
  take_turn();
  state_ = State::locked;
  return seat_.serial == serial_;
}

}  // namespace snapshot::region
