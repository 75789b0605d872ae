// The engine for persistent memory. A small commit joins the redo series (engine/redo_series.h),
// and any other is an undo commit (engine/undo_lanes.h). This class chooses, and hands over between
// them.
//
// Both write the file at once, which readers cannot have. While there are any, the engine defers:
// it gives the log a header of the file engine's, and follows that protocol with its own
// instructions. It does the same for a commit of several files.
//
//   P1. No byte changes in the file until its record is durable.
//   P2. Redo records follow each other in a series, within one slot of lane 0. Recovery writes them
//       all again.
//   P3. A series is durable in the file before lane 0's other slot supersedes it, and is retired
//       before another lane commits.
//   P4. A barrier covers only its own thread's flushes, so no call leaves a flush without one.
//   P5. Recovery undoes the last undo commit of each lane, unless the lane's status has retired it.
//   P6. A lane uses its two slots in turn, so a torn record never uncovers one older than the last.
//   P7. A commit in a thread's own lane is one record, and writes no byte but its own: the
//       neighbouring bytes may be other threads'.
//   P8. A series samples anchors, which are words that the commits just before it wrote. An older
//       copy of the file lacks them, and so is not taken for this one. That is why a file's first
//       commit cannot join a series.
//   P9. A commit that writes the file at once marks its lane as busy, and then looks for a reader's
//       call. A reader calls, and then waits until no lane is busy.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "engine/file_engine.h"
#include "engine/lane.h"
#include "engine/redo_series.h"
#include "engine/undo_lanes.h"
#include "os/ration.h"

namespace snapshot::engine {

class PmemEngine final : public FileEngine {
 public:
  PmemEngine(const Parts& parts, os::Medium medium);

  Status finish() override;
  void share() override;
  void save(Cursor& cursor) const override;
  Status load(const Cursor& cursor) override;

  Status prepare(Commit& commit) override;
  bool prepare_marks(Commit& commit, const Marks& marks) override;
  Status write(const Commit& commit) override;
  Status wait(const Commit& commit) override {
    return is_deferring() ? FileEngine::wait(commit) : Status::ok();
  }
  Status apply(const Commit& commit) override;

  Status open_lane(unsigned& lane) override;
  Status read(std::uint64_t offset, MutableBytes buffer, Bytes& bytes) override;
  Status for_each_data(Extent extent, FunctionRef<Status(Extent)> visit) override;
  [[nodiscard]] bool is_behind() const override {
    return is_deferring() && FileEngine::is_behind();
  }
  Status settle() override { return is_deferring() ? FileEngine::settle() : health(); }
  Status checkpoint() override;
  void abandon() override;
  [[nodiscard]] const std::byte* mapped_file() const override { return files_.file.at(0); }
  [[nodiscard]] std::uint64_t commit_number() const override {
    if (is_deferring()) return FileEngine::commit_number();
    return header_.base.number + (first_lane_.sequence - header_.first_sequence) +
           undo_.other_lanes_commits();
  }

 private:
  Status format_log() override;
  Status adopt(const log::Survey& survey) override;
  Status greet_readers() override;
  Status match_length() override;
  Status set_tail(log::Tail tail) override;
  Status make_reachable(std::uint64_t length) override { return files_.file.cover(length); }
  Status write_to_file(const log::Place& from, const log::Place& to) override;
  void show_tally() override;
  Status unless_held(FunctionRef<Status()> change, bool& is_done) override;

  // P9. `enter` returns false, with the lane idle, if a reader has called.
  bool enter(unsigned lane) const;
  void leave(unsigned lane, std::uint64_t bytes = 0) const;
  Status prepare_at_once(Commit& commit);

  // These are in pmem_deferring.cpp.
  [[nodiscard]] bool is_deferring() const { return header_.engine == log::EngineKind::file; }
  [[nodiscard]] bool must_defer() const;
  Status begin_deferring();
  Status end_deferring();
  [[nodiscard]] bool has_room_for_record() const;
  Status prepare_deferred(Commit& commit);
  bool prepare_deferred(Commit& commit, const Marks& marks);
  Status write_deferred(const Commit& commit);
  Status apply_deferred(const Commit& commit);

  Status write_with_undo(const Commit& commit);
  Status finish_undo(const Commit& commit);
  Status extend_log(std::uint64_t length);

  PmemFiles files_;
  Lane first_lane_;
  RedoSeries series_;
  UndoLanes undo_;
  // Of the first lane's undo commit, whose list of changes is gone once it is written.
  std::uint64_t undo_size_ = 0;
  bool needs_own_fence_;  // Readers cannot make it for this process.
  os::Ration looks_;
  std::uint64_t looked_at_ = 0;  // The log's end when it last looked for readers.
};

// The store must come before the load. A reader's membarrier sees to that, wherever it finds this
// thread; failing that, two sequentially consistent operations do. The load acquires, so the
// commit's stores follow it, and `leave` releases, so a reader that finds the lane idle sees them.
inline bool PmemEngine::enter(unsigned lane) const {
  const auto activity = files_.log.shared_word(log::lanes::activity_at(lane));
  activity.store(activity.load(std::memory_order_relaxed) | 1, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (needs_own_fence_) [[unlikely]]
    activity.fetch_or(1);
  if (files_.log.shared_word(log::board::call_at).load() == 0) [[likely]] {
    return true;
  }
  leave(lane);
  return false;
}

inline void PmemEngine::leave(unsigned lane, std::uint64_t bytes) const {
  const auto activity = files_.log.shared_word(log::lanes::activity_at(lane));
  activity.store(round_down(activity.load(std::memory_order_relaxed), 2) + (2 * bytes),
                 std::memory_order_release);
}

inline bool PmemEngine::prepare_marks(Commit& commit, const Marks& marks) {
  if (is_deferring()) [[unlikely]]
    return prepare_deferred(commit, marks);
  if (!health().is_ok() || !series_.prepare(marks) ||
      !data_.reserve(first_lane_.record.entries()).is_ok() || !enter(0)) {
    return false;  // If something is wrong, prepare will say what.
  }
  commit.method = Method::series;
  commit.number = commit_number() + 1;
  return true;
}

inline Status PmemEngine::write(const Commit& commit) {
  INVARIANT(E1, log_length_ != 0);
  if (commit.method == Method::series) [[likely]]
    return series_.append(commit.length);
  if (commit.method == Method::undo) return write_with_undo(commit);
  return commit.method == Method::deferred ? write_deferred(commit) : FileEngine::write(commit);
}

inline Status PmemEngine::apply(const Commit& commit) {
  if (commit.method == Method::series) [[likely]] {
    series_.apply();
    data_.times().after_short_change();
    leave(0, first_lane_.record.entries().size());
    return Status::ok();
  }
  if (commit.method != Method::undo) return is_deferring() ? apply_deferred(commit) : Status::ok();
  data_.times().after_change();
  if (commit.lane == 0) TRY(finish_undo(commit));
  leave(commit.lane, commit.lane == 0 ? undo_size_ : size_of_entries(commit.changes));
  return Status::ok();
}

}  // namespace snapshot::engine
