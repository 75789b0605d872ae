// Finds what the program has changed since the last commit. It has three sources: the marks in the
// threads' dirty lists, a page scan wherever those may not be all, and the working copy's holes.
// If the working copy is shared, what other processes have stored counts too (track/exchange.h).
// The working copy must be readable meanwhile.
#pragma once

#include <atomic>
#include <cstdint>

#include "base/status.h"
#include "base/vector.h"
#include "copy/working_copy.h"
#include "engine/engine.h"
#include "region/missed_writes.h"
#include "region/page_scan.h"
#include "share/membership.h"
#include "track/marks.h"
#include "user/settings.h"

namespace snapshot::region {

// Whose stores a commit takes.
enum class Scope : std::uint8_t {
  file,    // Every thread's.
  thread,  // Only the calling thread's.
  close,   // Every thread's, for the last time. An audit looks for writes that tracking has missed.
  exit,    // The same, but other threads may still be running.
};

// What a rollback leaves alone, for a child that had begun to store when it found its parent dead.
struct Spared {
  Extent stored;    // These bytes are the child's.
  ExtentSet pages;  // So may be any in these pages that the dead have not marked.
};

// A thread that has died holding a mutex, and whose stores are to be taken back.
struct Casualty {
  share::Thread thread;
  bool has_rivals = false;  // Other threads hold locks, so one may be between a store and its mark.
};

class ChangeFinder {
 public:
  static constexpr Status others_have_stored = Status::quiet(EBUSY);

  using ChangeList = Vector<engine::Change>;
  using Runs = track::DirtySet::Runs;

  ChangeFinder(track::Tracker& tracker, copy::WorkingCopy& copy, engine::Engine& engine,
               share::Board& board, const share::Membership& membership, const Observer& observer)
      : tracker_(tracker),
        copy_(copy),
        engine_(engine),
        board_(board),
        uses_(board.uses),
        membership_(membership),
        observer_(observer),
        scan_(copy, engine) {}

  void set_tracking(user::Tracking tracking);
  // Call this before the calling thread adds to the working copy's holes.
  Status note_own_hole();
  // For private pages that are mere copies. It spares page scans a reading of them all.
  Status note_unwritten(Extent range);

  // Whether the marks that are still in the dirty lists say all that there is to know. This is the
  // one condition of both short ways: take_ring, and a commit in a thread's own lane.
  [[nodiscard]] bool marks_are_enough() const {
    return !always_scans() && doubts_ == 0 && dirty_.empty() && uses_.empty() &&
           copy_.holes().empty() && copy_.length() == engine_.committed_length();
  }

  // Whether it is plain, with no search, that nothing has changed.
  [[nodiscard]] bool has_nothing_to_find() const;

  // If all the file's marks are in the calling thread's ring, this offers them to `take` as they
  // are. If that returns true, they leave the ring. For a thread's own commit, `alone` is its list,
  // whose lock is held, and other threads' marks do not matter.
  template <class Taker>  // bool(const engine::Marks&)
  bool take_ring(const track::DirtyList* alone, Taker take);

  // Fails unless the thread's marks are all that it has written.
  Status check_own(const track::DirtyList& own) const;

  // These fill in the commit's changes and holes, which stay found until `conclude`. The second
  // needs the lock of the thread's list until then, and for a commit in a lane needs no other.
  Status find(Scope scope, engine::Commit& commit);
  Status find_own(track::DirtyList& own, bool is_in_lane, engine::Commit& commit)
      REQUIRES(own.lock);
  void conclude(const engine::Commit& commit, track::DirtyList* own);

  // Lists the bytes to put back for a rollback, and forgets them when `restore` has succeeded.
  using Restore = FunctionRef<Status(engine::Changes)>;
  Status take_back(Restore restore, const Spared* spared);
  // The same while other threads go on. It fails with `others_have_stored`, and restores nothing,
  // unless all that differs is the casualty's.
  Status take_back_from(Casualty casualty, Restore restore);
  // `takes_holes` is set if the thread has made some of the working copy's holes.
  Status take_back_own(track::DirtyList& own, Restore restore, bool& takes_holes)
      REQUIRES(own.lock);

  // These are for a shared working copy. The first gives the other processes what this turn
  // has found and not committed (S2).
  void hand_over();
  // Whether the working copy differs from the last commit anywhere. It is true if it cannot tell.
  bool differs();
  // Does so now if a kill calls for it, so that the marks and the doubts tell all again.
  void settle_kills();
  // The same as `differs` for the bytes of one mark. Programs mark bytes that are as they were, as
  // when a compare-and-swap fails.
  bool is_change(Extent mark);
  // Whether any thread but `thread` may have made a change that is not committed.
  bool has_changes_besides(share::Thread thread);

  // Gives a checksum of what the next commit would hold, or 0 for nothing. It uses up no mark.
  Status fingerprint(std::uint64_t& sum);
  // For after an outsider has written the file. Fails if the working copy differs where it has no
  // mark.
  Status check_for_older_bytes();
  Status check_marks_past_end();

 private:
  [[nodiscard]] bool always_scans() const {
    return tracking_ == user::Tracking::pages || tracking_ == user::Tracking::verify;
  }
  [[nodiscard]] bool must_scan() const {
    return doubts_ != 0 || tracking_ == user::Tracking::pages;
  }
  [[nodiscard]] bool are_others_quiet() const;
  Status collect();
  Status collect_from_others();
  Status add_semaphores();
  Status fill_shared_holes(track::DirtySet& set);
  Status check_is_all_from(Casualty casualty, const track::DirtySet& differences);
  Status spare(const Spared& spared);
  Status restore_but_uses(const track::DirtySet& set, std::uint64_t length, Restore restore);
  Status scan_for(Scope scope);
  Status fill_holes(track::DirtySet& set);
  Status list_for(const track::DirtySet& set, const ExtentSet& holes, Runs runs,
                  ChangeList& changes, engine::Commit& commit);
  Status list(const track::DirtySet& set, const ExtentSet& holes, std::uint64_t length,
              ChangeList& changes, Runs runs = Runs::exact);
  Status list_but_uses(const track::DirtySet& set);

  track::Tracker& tracker_;
  copy::WorkingCopy& copy_;
  engine::Engine& engine_;
  share::Board& board_;
  share::Uses& uses_;
  const share::Membership& membership_;
  const Observer& observer_;
  user::Tracking tracking_ = user::Tracking::automatic;

  track::DirtySet dirty_;       // Between commits it is empty, unless one has failed.
  unsigned doubts_ = 0;         // Taken from the dirty lists, and not yet settled by a scan.
  bool has_collected_ = false;  // From other processes, in this turn.
  bool has_unwritten_pages_ = false;
  std::atomic<bool> has_marks_past_end_ = false;
  std::uint64_t holes_serial_ = 1;  // It rises with the first hole after each commit.
  ChangeList changes_;
  PageScan scan_;
  MissedWrites missed_;
};

// The analysis cannot express that a lock is held only if there is a list.
inline void ChangeFinder::conclude(const engine::Commit& commit,
                                   track::DirtyList* own) LOCKS_UNCHECKED {
  if (own != nullptr) own->clear_folded();
  if (commit.lane != 0) return;
  if (!copy_.holes().empty() && (own == nullptr || own->holes_serial == holes_serial_))
    copy_.holes().clear();
  if (dirty_.empty()) return;
  if (own == nullptr && !uses_.empty()) {
    uses_.for_each([&](share::Use& use) {
      if (use.state == share::Use::State::done) uses_.remove(use);
    });
  }
  dirty_.clear();
  changes_.clear();
}

template <class Taker>
bool ChangeFinder::take_ring(const track::DirtyList* alone, Taker take) LOCKS_UNCHECKED {
  track::View view;
  track::DirtyList* own = track::last_list(view);
  if (own == nullptr || &own->tracker != &tracker_ || !marks_are_enough()) return false;
  if (const copy::SharedCopy* shared = copy_.shared()) [[unlikely]] {
    if (!are_others_quiet()) return false;
    view = {shared->window().range()};  // The program may have shut its own mapping since.
  }
  if (alone == nullptr) own->lock.lock();  // Or a signal handler could empty the ring meanwhile.
  const engine::Marks marks = {.ring = own->ring,
                               .first = own->ring.tail.load(std::memory_order_relaxed),
                               .end = own->ring.head.load(std::memory_order_acquire),
                               .window = view.in_file().within({0, copy_.length()}),
                               .bytes = pointer_to(view.range.start)};
  const bool has_all = alone == nullptr ? tracker_.has_all_in_ring(*own)
                                        : !own->has_folded() && check_own(*own).is_ok();
  const bool is_taken = marks.first != marks.end && has_all && take(marks);
  if (is_taken) own->ring.tail.store(marks.end, std::memory_order_release);
  if (alone == nullptr) own->lock.unlock();
  return is_taken;
}

}  // namespace snapshot::region
