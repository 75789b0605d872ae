// The managed file itself, as an engine changes it: its length, its blocks and its time.
#pragma once

#include <cstdint>
#include <span>

#include "base/checks.h"
#include "base/extent_set.h"
#include "base/hash_map.h"
#include "base/status.h"
#include "base/vector.h"
#include "engine/commit.h"
#include "engine/cursor.h"
#include "os/file.h"
#include "os/file_times.h"
#include "os/mutex.h"

namespace snapshot::engine {

class DataFile {
 public:
  DataFile(const os::File& file, os::Onlookers& onlookers);

  // Takes the length and the time as they are now.
  Status measure();

  // For a file that processes share (engine/cursor.h).
  void share() { must_reserve_ = true; }
  void save(Cursor& cursor) const {
    cursor.file_length = length_;
    cursor.frees = frees_;
    times_.save(cursor.times);
  }
  void load(const Cursor& cursor);

  [[nodiscard]] const os::File& file() const { return file_; }
  os::FileTimes& times() { return times_; }
  // The length that the kernel knows.
  [[nodiscard]] std::uint64_t length() const { return length_; }

  // Fails if something that Snapshot does not see has changed that length.
  Status check_length() const;
  // Fails if the time or the length has ever betrayed an outsider. It also notes the time, so that
  // an outsider who comes just after a quick run of commits is seen.
  Status check_untouched();

  Status truncate(std::uint64_t length);
  // The same, unless the file is held. `is_done` tells which.
  Status truncate_unless_held(std::uint64_t length, bool& is_done);
  // Sets blocks aside for the program, as fallocate does. They outlast a hole that was planned
  // before.
  Status allocate(Extent extent);
  // For tmpfs, where a store to the working copy takes a page of the file's.
  Status reserve_for_stores(Extent extent);

  // Sets aside the blocks that a commit will write, so that a full disk is an error and not half a
  // commit. Commits in lanes may call the first of these side by side. While the file is held
  // they do nothing, since that would move its time.
  Status reserve(const Commit& commit) {
    return must_reserve_ ? reserve_missing(commit) : Status::ok();
  }
  Status reserve(Bytes entries) {
    return must_reserve_ ? reserve_missing(entries, Step::commit) : Status::ok();
  }
  // The same just before the entries are applied, even if a hold waits for that.
  Status reserve_for_applying(Bytes entries) {
    return must_reserve_ ? reserve_missing(entries, Step::apply) : Status::ok();
  }
  // For when pages of the working copy are not the file's own.
  void reserve_always() { must_reserve_ = true; }

  // Call the first when the program asks for a hole, and the last once a commit has punched some.
  Status plan_hole(Extent hole);
  Status punch(std::span<const Extent> holes);
  void note_punched();

 private:
  enum class Step : std::uint8_t { commit, commit_in_lane, apply };

  void forget_reserved();
  Status reserve_unless_held(Extent extent);
  Status reserve_missing(const Commit& commit);
  Status reserve_missing(Bytes entries, Step step);
  [[nodiscard]] bool is_reserved(std::uint64_t block) const REQUIRES(lock_);
  Status note_if_missing(std::uint64_t offset) REQUIRES(lock_);
  Status reserve_noted(Step step) REQUIRES(lock_);
  Status reserve_blocks(Extent blocks, bool has_few_holes) REQUIRES(lock_);

  const os::File& file_;
  os::Onlookers& onlookers_;
  os::FileTimes times_;
  std::uint64_t length_ = 0;
  std::uint64_t frees_ = 0;
  // On tmpfs a store to a private working copy takes the file's page, unless a hole has come
  // between.
  bool must_reserve_;
  bool reserves_with_zeros_;  // os/journalled_data.h says why.
  ExtentSet allocated_;       // By the program, since holes were last punched.
  os::SpinLock lock_;
  HashMap<std::uint64_t> reserved_ GUARDED_BY(lock_);  // A bit for each block.
  Vector<Extent> missing_ GUARDED_BY(lock_);  // Runs of blocks that a commit has yet to reserve.
};

}  // namespace snapshot::engine
