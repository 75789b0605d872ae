// A region is one managed file: its storage, its working copy, its engine and its committer. The
// caller holds the file's lock (region/seat.h), unless a function says otherwise.
//
// A fork child inherits its parent's regions, with no engine and no committer. It is a *guest* of a
// shared working copy, and a *viewer* of a private one, until it has cause to write.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/extent.h"
#include "base/heap.h"
#include "base/path.h"
#include "base/status.h"
#include "copy/working_copy.h"
#include "engine/engine.h"
#include "region/committer.h"
#include "share/board.h"
#include "share/membership.h"
#include "storage/storage.h"
#include "track/tracker.h"
#include "user/choice.h"
#include "user/settings.h"

namespace snapshot::region {

struct Seat;

struct Start {
  storage::Arrival arrival = storage::Arrival::manage;
  bool is_instrumented = true;
  bool is_new = false;     // This process made the file, and has not synced it.
  bool is_shared = false;  // Whatever SNAPSHOT_SHARE says.
};

enum class Ending : std::uint8_t { last_close, exit };

// What the end of a region means for the changes that are not committed. In a group the last wins.
enum class Parting : std::uint8_t {
  leaves,  // It does nothing about them.
  commits,
  discards,
};

class Region {
 public:
  explicit Region(Seat& seat);

  // How it begins and ends, in region.cpp.

  // This reports its failures. After storage::nobody_to_join, another try may do better.
  Status start(int fd, const Path& path, const Start& how);
  // Commits, or discards if the settings say so. The last member leaves the file complete by
  // itself. It may fail with share::must_wait. A peer is told what its group has done `already`.
  Status end(Ending ending, const void* caller, std::optional<Parting> already = std::nullopt);
  // For such a group: raises `parting` to what this file's end calls for.
  Status foresee_end(Ending ending, Parting& parting);
  // Whether other processes may be waiting for this one: it has a transaction or a mutex.
  bool holds_up_others();
  // Then its exit must not wait for their transactions, in any file.
  void hurry() { is_in_a_hurry_ = true; }
  // For an end that does not commit, such as _exit. Returns whether it will lose changes.
  bool prepare_to_vanish(bool is_orderly);
  // For when that end has not come after all.
  void stay() {
    if (share::Process* self = membership_.self()) self->is_leaving = false;
  }
  // Makes the file complete by itself as of the last commit, and no longer half-made.
  Status make_complete();
  // Before a step that is better taken with the log filled in. If it fails, a commit will say why.
  void try_to_wake() {
    if (engine_) best_effort(engine_->wake());
  }
  // For a mapping that uninstrumented code makes.
  void track_pages() {
    if (tracking_ != user::Tracking::pages) set_tracking(user::tracking_for(false));
  }
  void insist_on_pages() { set_tracking(user::Tracking::pages); }
  void discard_at_end() { discards_ = true; }
  [[nodiscard]] bool discards_at_end() const { return discards_; }

  // Fails if the file's length was changed by a route that Snapshot does not see.
  Status check_length() const { return engine_ ? engine_->data().check_length() : Status::ok(); }
  [[nodiscard]] bool is_in_memory() const { return is_in_memory_; }
  [[nodiscard]] std::uint64_t commit_number() const { return engine_->commit_number(); }
  // This needs no lock, while the file keeps its name.
  Status report(Status status) const;
  // Moves the descriptor `fd` to another number, if it is the region's.
  Status vacate(int fd);

  // Sharing the working copy, in sharing.cpp.

  [[nodiscard]] bool is_shared() const { return copy_.shared() != nullptr; }
  // Unrelated processes can join a copy that `is_named`. Signals must be blocked.
  Status share(bool is_named);
  // The same for this process's own sake, if the settings allow.
  Status allow_second_address();
  // Maps the working copy, and shares it first if a private one cannot be mapped so.
  Status map(copy::MapRequest& request);
  // Shares it if the new mapping would otherwise get the address of another, and that is worth it.
  void make_way_for(const copy::MapRequest& request);
  // Shares it if that is cheap and safe, or `at_any_size`.
  void prepare_for_fork(bool at_any_size);

  // What a fork child may do, in children.cpp.

  void become_inherited();
  [[nodiscard]] bool is_inherited() const { return !engine_; }
  // For an inherited region: whether it still shows the file. If not, that is a plain one again.
  bool follow_parent();
  // Makes a child a member, with an engine.
  Status join() { return is_inherited() ? join(nullptr) : Status::ok(); }
  Status become_writer();
  // A store that the thread has just made, for as long as it is on its way to become_writer.
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local Extent first_store;
  // For a guest whose stores may have no marks from now on.
  Status watch_for_stores();

  // Turns at a shared working copy, in turns.cpp. Whoever takes the file's lock calls these.
  void take_turn();
  void end_turn();

  // Transactions, and what they and other processes mean for a commit, in transactions.cpp. All but
  // the first two may fail with share::must_wait.

  // If so, a commit needs neither of the next two calls.
  [[nodiscard]] bool is_undisturbed() const {
    return engine_ && !is_shared() && board_.transaction.is_free();
  }
  // Call this once the commit is written.
  void conclude_commit(const CommitOptions& options);
  // The region is still inherited afterwards if the process can have nothing to commit.
  Status admit_commit();
  Status begin(const void* caller);
  Status rollback(Scope scope);
  Status pause_commits();
  Status resume_commits();
  // The steps of `begin` and `rollback`, which a group takes in all its files before the next.
  Status admit_transaction();
  Status open_transaction();
  Status admit_rollback(Scope scope);
  [[nodiscard]] bool is_in_transaction() const { return board_.transaction.holder() == thread(); }

  // What the dead leave behind, in burial.cpp.

  // The dead are looked for only now and then. This looks at once for those who hold the
  // transaction or a mutex, since the caller may know of their death.
  void bury_holders();
  // Whether a process-shared mutex that is locked now could be rescued.
  bool has_nothing_uncommitted();
  // Takes back what the dead holder of a mutex has stored, and returns whether that could be done.
  bool rescue(const share::Use& use);
  Status refuse_spoilt();

  // What calls on descriptors do, in contents.cpp. They change the working copy, as stores do, and
  // so belong to the next commit.

  [[nodiscard]] std::uint64_t length() const { return copy_.length(); }
  Status resize(std::uint64_t length);
  // `extent` lies within the length.
  Status read(Extent extent, std::byte* to);
  Status write(Extent extent, const std::byte* from);
  // The whole pages of the extent become a hole.
  Status zero(Extent extent);
  // Sets the file's blocks aside, as fallocate does. Call it after zero, if both are wanted.
  Status allocate(Extent extent);
  // Visits, in order, runs of `extent` outside which there are only holes. Two may touch.
  Status for_each_data(Extent extent, FunctionRef<Status(Extent)> visit);
  // Where pages would be read from the device itself, this makes private ones of them, if there is
  // room. `is_new` says that they had no address until now, so that none can have been written.
  Status copy_into_memory(Extent pages, bool is_new);

  copy::WorkingCopy& copy() { return copy_; }
  storage::Storage& storage() { return storage_; }
  engine::Engine& engine() { return *engine_; }
  Committer& committer() { return *committer_; }
  share::Board& board() { return board_; }
  [[nodiscard]] share::Thread thread() const { return membership_.thread(); }

 private:
  // region.cpp
  Status begin_run(bool is_new);
  Status make_engine(log::EngineKind kind);
  void drop_engine();
  void announce();
  void set_tracking(user::Tracking tracking);
  [[nodiscard]] bool ends_inside(Ending ending) const;
  Status look_before_end();
  Status end_among_others(Ending ending, bool is_inside, Parting parting, const void* caller);
  Status end_alone(Ending ending, Parting parting, const void* caller);
  Status discard(Ending ending);
  Status end_at_last_commit(Ending ending);
  Status finish();

  // sharing.cpp
  Status make_shared_copy(bool is_named);
  Status fill(const copy::SharedCopy& shared);
  Status move_into(Owned<copy::SharedCopy>& shared);
  Status map_board();
  Status join_others();
  Status enter();
  Status take_part(const Spared* spared);
  bool is_cheap_to_copy();
  void note_if_unseen();

  // children.cpp
  Status join(const Spared* spared);
  Status resume_run(const Spared* spared);
  Status begin_next_run(const Spared* spared);
  Status take_over_view();
  [[nodiscard]] bool is_file_as_left() const;
  Status find_own_pages(ExtentSet& pages, bool& is_exact);
  Status find_spared(Spared& spared);
  Status join_if_stored();

  // turns.cpp
  Status catch_up();
  Status fit_copy();
  Status load_holes();
  void save_holes();

  // transactions.cpp
  void taint_mutexes();
  void end_transaction();
  void name_holder() const;

  // burial.cpp
  void bury_dead(const Spared* spared);
  bool judge_mutexes(bool is_orphaned);
  bool take_back_from(share::Thread dead);
  bool has_rivals(share::Thread dead);
  void roll_back_for(int process, const char* where, const Spared* spared);
  void tell_of_rollback(int process, const char* where) const;
  void leave_stores_of(const share::Process& process);
  void release_uses(bool is_orphaned);
  [[nodiscard]] int pid_of(share::Thread thread) const;
  [[nodiscard]] std::byte* object_of(const share::Use& use) const;

  // contents.cpp
  Status for_each_committed_data(Extent extent, FunctionRef<Status(Extent)> visit);
  Status return_to_last_commit(const Spared* spared = nullptr);
  Status return_to_committed_length();
  Status begin_change(Extent to_reserve = {});
  Status set_length(std::uint64_t length);
  void note_length(std::uint64_t length);
  Status clear(Extent extent);
  Status write_zeros(Extent extent);

  Seat& seat_;
  track::Tracker& tracker_;
  share::Board& board_;
  storage::Storage storage_;
  copy::WorkingCopy copy_;
  share::Membership membership_;
  Owned<engine::Engine> engine_;
  Owned<Committer> committer_;

  user::Tracking tracking_ = user::Tracking::automatic;
  std::uint64_t run_ = 0;  // What the file's label said when a viewer was forked.
  bool is_in_memory_ = false;
  bool discards_ = false;
  bool is_in_a_hurry_ = false;
  bool has_caught_up_ = false;     // In this turn.
  bool has_private_list_ = false;  // There was no sheet for some thread.
  bool is_too_large_ = false;      // To be shared at a fork.
  bool forks_in_loan_ = false;     // The forking thread is in code that makes no marks.
  bool is_watched_ = false;        // The kernel is asked whether this child has stored.
  bool has_waited_ = false;        // For a viewer's parent to end.
  bool knows_it_is_spoilt_ = false;
};

}  // namespace snapshot::region
