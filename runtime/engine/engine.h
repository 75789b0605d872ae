// An engine takes a file from one commit to the next, so that a crash leaves it at one or the
// other. There is one for disks and one for persistent memory. region/committer.cpp drives both.
//
// Both keep these invariants:
//   E1. The file is durable, and its log durably has a header, before the first record is written.
//   E2. Between commits the file is at least as long as the last commit, and holds only zeros
//       beyond that length, unless it is behind.
//   E3. The log durably says how long the last commit was before the file grows.
//   E4. A commit gets all its space when it is prepared, so after ENOSPC it can be tried again.
//   E5. After a write or a barrier fails, nothing more is written. Linux calls the pages clean,
//       so a later barrier would lie. The log stays, for recovery.
//
// A file is behind while readers keep commits or a new length from it (log/pins.h).
//
// Unless a function says otherwise, the caller makes sure that only one runs at a time.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>

#include "base/extent.h"
#include "base/status.h"
#include "engine/commit.h"
#include "engine/cursor.h"
#include "engine/data_file.h"
#include "log/format.h"
#include "log/overlay.h"
#include "log/pins.h"
#include "log/survey.h"
#include "os/file.h"
#include "storage/storage.h"

namespace snapshot::engine {

// What an engine is made from. All of it outlasts the engine.
struct Parts {
  const os::File& file;
  const os::File& log;
  Progress& progress;
  const os::Company& company;
  // As they were last found. An engine without them takes no part in a commit of several files.
  const Path* path = nullptr;
  const Path* log_path = nullptr;
};

class Engine : protected os::Onlookers {
 public:
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;
  // An engine is Owned, and never deleted. Without these it would need the C++ library.
  static void* operator new(std::size_t /*size*/, void* place) { return place; }
  static void operator delete(void* /*engine*/) {}

  // Makes the empty log ready, or goes on with one that readers have kept. A fresh file is one that
  // recovery removes, until it is kept.
  Status start(bool is_fresh, bool for_standby = false);
  // In place of `start`, this may leave the engine dormant: the log stays empty and nothing is
  // flushed until something needs that. Only a file on a disk that is at rest under a name can wait
  // so, since that name must be the base of the run.
  Status start_when_needed(storage::Storage& storage, bool is_fresh);
  [[nodiscard]] bool is_dormant() const { return unpublished_ != nullptr; }
  // The functions below call this where they need it. If it fails, the engine stays dormant.
  Status wake() { return is_dormant() ? start_late() : Status::ok(); }
  // The last step of all: makes the file durable by itself, and the log durably empty. Under a pin
  // it leaves the log for the next writer or the last reader.
  virtual Status finish();

  // For a file that processes share. An engine that joins others is not started, but loaded.
  virtual void share() {
    is_shared_ = true;
    data_.share();
  }
  virtual void save(Cursor& cursor) const;
  virtual Status load(const Cursor& cursor);
  // Takes the place of `load` when the last turn's holder has died in it, at any step. It recovers
  // the file where it is, and starts anew in the same log. Under a pin it goes on with the log as
  // it is. Growth that was in no commit is gone then, so `resize` must be called again.
  Status repair(const Cursor& torn);

  [[nodiscard]] bool changes_nothing(const Commit& commit) const;
  // Step 1 chooses the commit's method and reserves its room. If it fails, nothing has changed.
  // `resize` must have been given the commit's length.
  virtual Status prepare(Commit& commit) = 0;
  // The same for a commit whose changes are still marks in a ring, and which leaves the length
  // alone. If this returns false, list the changes and use the other.
  virtual bool prepare_marks(Commit& /*commit*/, const Marks& /*marks*/) { return false; }

  // Step 2 makes the commit durable. After `write` it survives a kill, and after `wait` a power
  // cut. If the commit is batched, `wait` may run while others use the engine, and both it and
  // `apply` may be left for a later commit to do.
  virtual Status write(const Commit& commit) = 0;
  // With SNAPSHOT_DURABILITY=archived, `wait` fails with ETIMEDOUT though the commit is durable.
  virtual Status wait(const Commit& commit) = 0;

  // Step 3 puts the commit in the file, if step 2 has not.
  virtual Status apply(const Commit& commit) = 0;

  // A part whose roster needs decisions is not yet a commit after `write`. Then nothing may use the
  // engine but `flush_part`, and `decide` once every part is flushed, or else `withdraw_part`.
  virtual Status flush_part() = 0;
  virtual Status decide(const Commit& commit) = 0;
  virtual Status withdraw_part() = 0;
  // Makes sure that no peer will have to find this file's log (G2).
  virtual Status release_peers() = 0;
  [[nodiscard]] log::PeerFacts peer_facts() const { return {header_.run, header_.file}; }

  // An engine with lanes takes small commits that leave the length alone side by side, one in each
  // lane. A lane is open from this call until the engine is used for anything else. `lane` is 0 at
  // first, and stays 0 if there is none to give.
  virtual Status open_lane(unsigned& /*lane*/) { return Status::ok(); }

  // Gives the file room for `length` bytes. It is not made shorter than the last commit.
  Status resize(std::uint64_t length);
  // Gives bytes as the last commit has them, in `buffer` or elsewhere. They lie within the file.
  virtual Status read(std::uint64_t offset, MutableBytes buffer, Bytes& bytes) = 0;
  // Visits, in order, runs of `extent` outside which the last commit has only holes.
  virtual Status for_each_data(Extent extent, FunctionRef<Status(Extent)> visit) = 0;
  // Whether there may be pages in which the file lacks a durable commit, or which it lacks.
  [[nodiscard]] virtual bool is_behind() const = 0;
  // Visits at least those of `pages`, with a file that has them as at the last commit, at the same
  // offsets. A private mapping of it stays right for as long as the program does not store there.
  virtual Status for_each_stand_in(Extent pages, log::Overlay::StandInVisitor visit) = 0;
  // Makes the file itself read as the last commit, as far as pins allow.
  virtual Status settle() = 0;
  // Frees the memory that is kept only to make the next commit quicker.
  virtual void release_buffers() = 0;
  // Makes the file durable too, and leaves the log with no record that recovery would apply. It
  // breaks the pins that are in the way.
  virtual Status checkpoint() = 0;
  // Gives the file its real length, though that breaks the pins.
  Status grow_now();
  // Makes sure that recovery does not remove the file.
  Status keep_file() { return is_fresh() ? set_tail(log::Tail::growing) : wake(); }

  // Refuses all later commits.
  void stop() { best_effort(vital(Status::quiet(EIO))); }
  // For a fork child, before the destructor: forgets what the child did not inherit.
  virtual void abandon() {}

  // Where the file is mapped, if a commit will read it there.
  [[nodiscard]] virtual const std::byte* mapped_file() const { return nullptr; }
  [[nodiscard]] virtual std::uint64_t commit_number() const = 0;
  [[nodiscard]] const log::CommitName& base() const { return header_.base; }
  [[nodiscard]] log::EngineKind kind() const { return kind_; }
  [[nodiscard]] std::uint64_t committed_length() const { return committed_length_; }
  // The length that `resize` or the last commit has set. The file has it unless it is behind.
  [[nodiscard]] std::uint64_t real_length() const { return real_length_; }
  [[nodiscard]] bool is_fresh() const { return tail_ == log::Tail::fresh; }
  Status health() const { return progress_.health.check(); }
  DataFile& data() { return data_; }
  void count_page_scan() {
    ++tally_.page_scans;
    show_tally();
  }

 protected:
  Engine(const Parts& parts, log::EngineKind kind);

  // Holds the flush lock, unless the commit `awaited` becomes durable first. A holder that died has
  // left nothing to mend.
  class Flushing {
   public:
    explicit Flushing(Engine& engine, std::uint64_t awaited = UINT64_MAX)
        : lock_(engine.progress_.flush_lock) {
      const auto is_durable = [&] { return engine.progress_.durable >= awaited; };
      is_held_ =
          lock_.lock_unless(engine.company_, is_durable) != os::RobustLock::Taken::not_at_all;
    }
    Flushing(const Flushing&) = delete;
    Flushing& operator=(const Flushing&) = delete;
    ~Flushing() {
      if (is_held_) lock_.unlock_for_all();
    }
    [[nodiscard]] bool is_held() const { return is_held_; }

   private:
    os::RobustLock& lock_;
    bool is_held_;
  };

  virtual Status format_log() = 0;
  // Takes up a log that an earlier writer has left. The flush lock is held.
  virtual Status adopt(const log::Survey& survey) = 0;
  // The last step of starting.
  virtual Status greet_readers() { return Status::ok(); }
  // Gives the file real_length(), unless it must wait for that.
  virtual Status match_length() = 0;
  virtual void show_tally() {}
  // Durably tells recovery what to do about the file's length.
  virtual Status set_tail(log::Tail tail) = 0;
  virtual Status make_reachable(std::uint64_t /*length*/) { return Status::ok(); }

  [[nodiscard]] std::uint64_t length_rule() const {
    return log::LengthRule{tail_, committed_length_}.encode();
  }
  Status write_header() {
    return vital(log::write_header(log_, header_, kind_ == log::EngineKind::pmem));
  }
  // The caller holds the lock `Applying`, if it means to act on the answer.
  Status find_readers(log::Readers& readers);
  Status unless_held(FunctionRef<Status()> change, bool& is_done) override;
  bool is_own_work();
  void say(const char* text) const;
  Status with_log_path(FunctionRef<Status(const Path&)> use) const;
  // Durably makes the log longer, with its blocks set aside.
  Status allocate_log(std::uint64_t length);
  Status vital(Status status) { return progress_.health.vital(status); }

  const os::File& file_;
  const os::File& log_;
  Progress& progress_;
  const os::Company& company_;
  DataFile data_;
  log::Header header_;
  log::Tail tail_ = log::Tail::settled;
  std::uint64_t committed_length_ = 0;
  std::uint64_t real_length_ = 0;
  std::uint64_t log_length_ = 0;
  log::Tally tally_;
  bool is_on_pmem_ = false;
  bool is_shared_ = false;
  const Path* path_;

 private:
  Status measure();
  Status start_late();
  Status begin_run(bool is_fresh, bool for_standby);
  Status resume_run(bool for_standby);
  Status mend(const Cursor& torn);
  Status settle_undecided(log::Survey& survey);
  Status recover_in_place(const log::Survey& survey, bool& is_fresh);
  Status end_run(const log::Header& header, std::uint64_t last, bool is_own_work);

  log::EngineKind kind_;
  const Path* log_path_;
  bool may_have_early_pins_ = true;
  storage::Storage* unpublished_ = nullptr;  // While it is dormant.
};

inline bool is_out_of_space(Status status) {
  return status.code() == ENOSPC || status.code() == EDQUOT;
}

inline constexpr Status damaged_cursor =
    Status::refused(EIO, Subject::none,
                    "another process has damaged what its members share; close the file in all of "
                    "them, and open it again");

inline void Engine::save(Cursor& cursor) const {
  INVARIANT(E1, !is_dormant());
  cursor.header_checksum = header_.checksum;
  cursor.real_length = real_length_;
  cursor.may_have_early_pins = may_have_early_pins_;
  cursor.tally = tally_;
  cursor.committed_length = committed_length_;
  cursor.log_length = log_length_;
  cursor.tail = tail_;
  data_.save(cursor);
}

inline bool Engine::changes_nothing(const Commit& commit) const {
  INVARIANT(E2, committed_length_ <= real_length() && commit.length <= real_length());
  INVARIANT(E3, commit.length <= committed_length_ || tail_ != log::Tail::settled);
  return commit.changes.empty() && commit.holes.empty() && commit.length == committed_length_;
}

}  // namespace snapshot::engine
