// A managed file's lock, and the ways in to its committer.
//
// Locks are taken in this order: the RegistryLock (region/registry.h), a seat's, the turn at a
// shared file, that of a thread's dirty list, and the engine's own.
#pragma once

#include <atomic>
#include <cstdint>
#include <tuple>
#include <utility>

#include "base/checks.h"
#include "base/heap.h"
#include "base/status.h"
#include "os/file.h"
#include "os/mutex.h"
#include "region/forks.h"
#include "region/region.h"
#include "track/address_map.h"
#include "track/marks.h"

namespace snapshot::region {

// The place of one region after another. Like its tracker it is never freed, so a thread may find
// it first, then lock it, and then see whether it is still the one that it wants.
struct Seat : track::Tracker {
  explicit Seat(share::Board& board) : Tracker(board.commons), board(board) {}

  static Seat* of(const track::View& view) { return static_cast<Seat*>(view.tracker); }

  [[nodiscard]] bool is_for(os::FileId id) const {
    return inode == id.inode && device == id.device;
  }
  [[nodiscard]] os::FileId id() const { return {device, inode}; }
  // The order in which the turns at several files are taken.
  [[nodiscard]] bool comes_before(const Seat& other) const {
    return std::tuple(id().device, id().inode, this) <
           std::tuple(other.id().device, other.id().inode, &other);
  }
  void set_id(os::FileId id) {
    device = id.device;
    inode = id.inode;
  }

  // For a holder of the mutex that is about to change the region's names or descriptors, or end it.
  void wait_for_flushes() const {
    while (waiters != 0) os::yield();
  }

  // Makes it ready for another region.
  void clear();

  share::Board& board;
  os::Mutex mutex;
  Owned<Region> region;
  // While this is set, threads commit in their lanes without the mutex. Whoever takes that clears
  // it.
  std::atomic<bool> lanes_are_open = false;
  std::atomic<bool> is_contended = false;   // A thread's own commit has had to wait for the mutex.
  std::atomic<unsigned> waiters = 0;        // Threads that wait for a flush, without the mutex.
  std::uint64_t serial = 0;                 // It rises whenever a region ends.
  std::atomic<bool> commits_sleep = false;  // They wait for a disk.
  // These two say what its region would, to those who do not hold the mutex.
  std::atomic<bool> is_inherited = false;
  std::atomic<bool> is_shared = false;
  std::atomic<bool> is_peer = false;  // SNAPSHOT_GROUP lists its file.
  std::atomic<std::uint64_t> device = 0;
  std::atomic<std::uint64_t> inode = 0;
  int likely_descriptor = -1;  // The program's, by which the file came to be managed.
  Seat* next = nullptr;
};

// Tells this thread's signal handlers that it holds a lock.
class InRuntime {
 public:
  InRuntime() : was_in_runtime_(std::exchange(track::this_thread.is_in_runtime, true)) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  InRuntime(const InRuntime&) = delete;
  InRuntime& operator=(const InRuntime&) = delete;
  ~InRuntime() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    track::this_thread.is_in_runtime = was_in_runtime_;
  }

 private:
  bool was_in_runtime_;
};

// Fails in a signal handler that interrupted a commit. Call it before taking the first lock.
Status refuse_reentry();
inline Status check_not_in_runtime() {
  return track::this_thread.is_in_runtime ? refuse_reentry() : Status::ok();
}

// Holds a seat's lock, and if its file is shared, the turn. The region may be gone by then.
class HOLDS_LOCK LockedRegion final : HeldLocks {
 public:
  explicit LockedRegion(Seat& seat) ACQUIRES(seat.mutex) : seat_(seat) {
    lock(seat);
    take_turn();
  }
  LockedRegion(const LockedRegion&) = delete;
  LockedRegion& operator=(const LockedRegion&) = delete;
  ~LockedRegion() RELEASES() LOCKS_UNCHECKED {
    if (state_ != State::locked) return;
    end_turn();
    seat_.mutex.unlock();
  }

  static void lock(Seat& seat) ACQUIRES(seat.mutex) {
    notice_fork();
    seat.mutex.lock();
    if (seat.lanes_are_open.load(std::memory_order_relaxed)) [[unlikely]] {
      seat.lanes_are_open = false;
      seat.wait_for_lists();
    }
  }

  [[nodiscard]] Seat& seat() const { return seat_; }
  Region* operator->() const { return seat_.region.get(); }

  // Lets go of the lock before it waits for the device, so it must come last. It reports a failure.
  // While another thread has a transaction open, it fails with share::must_wait. A peer's commit is
  // that of all the peers.
  Status commit(const CommitOptions& options);

 private:
  [[nodiscard]] bool takes_turns() const {
    return seat_.is_shared.load(std::memory_order_relaxed) && seat_.region;
  }
  void take_turn() const {
    if (takes_turns()) [[unlikely]] {
      seat_.region->take_turn();
    }
  }
  void end_turn() const {
    if (takes_turns()) [[unlikely]] {
      seat_.region->end_turn();
    }
  }
  Status commit_now(const CommitOptions& options);
  Status commit_among_others(CommitOptions options);
  Status commit_with_peers(const CommitOptions& options);
  Status commit_own(CommitOptions options);
  void let_go() override;
  bool take_again() override;

  InRuntime in_runtime_;
  Seat& seat_;
  track::DirtyList* own_ = nullptr;             // If its lock is held too.
  const CommitOptions* unconcluded_ = nullptr;  // Of a commit among others.
  std::uint64_t serial_ = 0;                    // The seat's, when the lock was let go.
  enum class State : std::uint8_t { locked, waiting, unlocked } state_ = State::locked;
};

// Commits the file at `address`, which was found to be that of `seat`, and reports a failure.
Status commit(Seat& seat, std::uint64_t address, const CommitOptions& options);

}  // namespace snapshot::region
