// The one path of every commit, and the way back to the last one.
#pragma once

#include <cstdint>

#include "base/status.h"
#include "engine/engine.h"
#include "region/change_finder.h"
#include "region/first_touches.h"
#include "region/observer.h"
#include "region/spare_pages.h"

namespace snapshot::region {

struct CommitOptions {
  Scope scope = Scope::file;
  bool is_relaxed = false;
  bool ends_transaction = false;  // The calling thread's, if it has one.
  bool is_prelude = false;        // It comes before a transaction. If empty, it waits for no flush.
  bool is_in_lane = false;        // The caller holds the lock of `own`, but not the file's.
  track::DirtyList* own =
      nullptr;  // For Scope::thread: the thread's dirty list, whose lock is held.
  const void* caller = nullptr;

  [[nodiscard]] bool is_last() const { return scope == Scope::close || scope == Scope::exit; }
};

// The locks that a commit's caller holds. The committer lets go of them while it waits for a disk.
class HeldLocks {
 public:
  virtual void let_go() = 0;
  // Takes the file's lock again. It returns false if the region, with its committer, has ended.
  virtual bool take_again() = 0;

 protected:
  ~HeldLocks() = default;
};

class Committer {
 public:
  // A commit in a lane that returns this has done nothing, and must be made with the file's lock.
  static constexpr Status needs_file_lock = Status::quiet(EAGAIN);

  Committer(track::Tracker& tracker, copy::WorkingCopy& copy, engine::Engine& engine,
            share::Board& board, const share::Membership& membership,
            const storage::Storage& storage);

  // Takes a commit through its steps: prepare, make durable (write, then wait) and apply. With no
  // `locks`, it keeps the caller's throughout.
  Status commit(const CommitOptions& options, HeldLocks* locks = nullptr);
  // The first steps one by one, for a commit of several files (region/group.h).
  Status prepare_part(const CommitOptions& options, engine::Commit& commit);
  Status write_part(const engine::Commit& commit);
  // Puts back the bytes of the last commit. The length is left to the caller.
  Status rollback(const Spared* spared = nullptr);
  Status rollback_for(Casualty casualty);
  // The same for the bytes that one thread has written.
  Status rollback_own(track::DirtyList& own);

  // After a thread's own commit: whether its next may be made in a lane, until the file's lock is
  // taken.
  bool open_lane(track::DirtyList& own);

  // Call this when the program has set the file's time. That stays until the program writes again.
  Status note_time_was_set() { return fingerprint(changes_before_time_); }
  // This is also true if it cannot tell.
  bool has_uncommitted_changes();

  ChangeFinder& finder() { return finder_; }
  SparePages& spare_pages() { return spare_; }
  Observer& observer() { return observer_; }

 private:
  template <class Engine>
  Status take_steps(Engine& engine, const CommitOptions& options, HeldLocks* locks);
  template <class Engine>
  Status prepare(Engine& engine, const CommitOptions& options, engine::Commit& commit);
  Status restore(engine::Changes changes);
  Status restore_holes();
  Status weigh_times(const CommitOptions& options, bool& has_changes);
  Status meet_outsider(bool has_changes);
  Status fingerprint(std::uint64_t& sum);

  track::Tracker& tracker_;
  copy::WorkingCopy& copy_;
  engine::Engine& engine_;
  os::FileTimes& times_;
  Observer observer_;
  ChangeFinder finder_;
  SparePages spare_;
  FirstTouches touches_;
  std::uint64_t changes_before_time_ = 0;  // Their fingerprint, when the program set the time.
  bool has_told_of_outsider_ = false;
};

}  // namespace snapshot::region
