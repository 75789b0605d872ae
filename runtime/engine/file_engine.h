// The engine for disks. A commit's new bytes go to the log as redo records, the log is flushed, and
// then the bytes go from the log to the file with no flush. A checkpoint flushes the file and
// begins a new generation of the log, whose records overwrite the last one's.
//
//   prepared --write--> unsynced --wait--> durable --apply--> applied --checkpoint--> gone
//
// Readers delay the last two steps (log/pins.h). A checkpoint then only moves the start of the log
// past the applied records, and brings the rest to the front once there is room for them there.
//
//   R1. No byte reaches the file before its record is on the device.
//   R2. The log is durably longer than its records, by a seal at least, before they are added.
//   R3. A record is overwritten only after the file durably holds its bytes, and a header has
//       durably disowned it.
//   R4. No two records of one salt have the same place and sequence number. So after a failed write
//       comes a new generation, and a writer that adopts a log wipes what follows its last commit.
//   R5. A commit that shortens the file has a hole for all that lies past its length.
//   R6. Readers are told that a commit is applied only if the records from the log's start up to it
//       make no holes and fit one batch. Writing them again then takes no byte back in time.
//   R7. The one exception to R1 is a commit in place. Its cover is on the device first, as the
//       first commit of a generation, and there is no reader until the cover is disowned.
//
// file_engine.cpp has the way of a commit into the log, and file_checkpoints.cpp its way out.
// file_groups.cpp has what a commit of several files needs besides, and file_in_place.cpp has R7.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/extent_set.h"
#include "base/heap.h"
#include "base/vector.h"
#include "engine/backlog.h"
#include "engine/engine.h"
#include "log/record_builder.h"
#include "log/trail.h"
#include "os/waiting.h"

namespace snapshot::engine {

class FileEngine : public Engine {
 public:
  explicit FileEngine(const Parts& parts, log::EngineKind kind = log::EngineKind::file);
  ~FileEngine() override;

  Status finish() override;
  void save(Cursor& cursor) const override;
  Status load(const Cursor& cursor) override;
  void abandon() override;

  Status prepare(Commit& commit) override;
  Status write(const Commit& commit) override;
  Status wait(const Commit& commit) override;
  Status apply(const Commit& commit) override;
  // Whether another's `apply` has taken the commit along. It needs no lock.
  [[nodiscard]] bool has_applied(const Commit& commit) const {
    return progress_.applied >= commit.number;
  }

  Status flush_part() final;
  Status decide(const Commit& commit) final;
  Status withdraw_part() final;
  Status release_peers() final;

  Status read(std::uint64_t offset, MutableBytes buffer, Bytes& bytes) override;
  Status for_each_data(Extent extent, FunctionRef<Status(Extent)> visit) override;
  [[nodiscard]] bool is_behind() const override;
  Status for_each_stand_in(Extent pages, log::Overlay::StandInVisitor visit) override;
  Status settle() override;
  void release_buffers() override;
  Status checkpoint() override;
  [[nodiscard]] std::uint64_t commit_number() const override { return at_.end.commit; }

 protected:
  // What follows the last record.
  static constexpr std::uint64_t trailer_size = sizeof(log::RecordHeader) + sizeof(log::Tally);

  Status format_log() override;
  Status adopt(const log::Survey& survey) override;
  Status match_length() override;
  Status set_tail(log::Tail tail) override;
  // Writes these commits' bytes and holes to the file, which is long enough for them.
  virtual Status write_to_file(const log::Place& from, const log::Place& to);

  [[nodiscard]] bool has_room(std::uint64_t size) const {
    return at_.end.offset(header_) + size <= std::min(log_length_, log_limit_);
  }
  Status prepare_roster(const log::Roster& roster);
  // Gives the file every commit that is durable, as far as pins allow.
  Status apply_durable();
  // These need the lock `Applying`.
  Status turn_over(const log::Readers& readers);
  // Durably begins a new generation of an idle log, after commit `number`. The flush lock is held.
  Status begin_generation(std::uint64_t number);

  FileCursor at_;
  log::Trail trail_;
  log::RecordBuilder record_;

 private:
  enum class Need : std::uint8_t { limit, space, whole_file };

  // What the log gets for a commit in place.
  struct Cover {
    explicit Cover(const os::File& log) : applying(log, log::Applying::Role::commits) {}
    Status find(const os::File& file, std::uint64_t length, Changes covered, std::uint64_t most);
    void take_samples(const ExtentSet& kept);
    [[nodiscard]] Changes taken_samples() const { return Changes(samples).first(sample_count); }

    log::Applying applying;
    ExtentSet holes;
    Vector<Change> changes;
    Vector<std::byte> old_bytes;
    Vector<Change> new_bytes;  // The commit's changes in the file's order, less the samples.
    std::array<Change, log::most_samples> samples;
    std::array<std::array<std::byte, word_size>, log::most_samples> sampled_bytes;
    std::size_t sample_count = 0;
  };

  // For a cut and a number, whose records each take a line at most, and for the trailer.
  static constexpr std::uint64_t room_for_ends = (2 * line_size) + trailer_size;

  bool has_helped() final;
  Status prepare_in_place(const Commit& commit, std::uint64_t size);
  Status write_in_place(const Commit& commit);

  Status make_room(std::uint64_t size);
  Status extend_with_zeros(std::uint64_t needed);
  Status write_to_log(const Commit& commit, Changes cover_samples = {});
  Status write_records(const Commit& commit, Changes cover_samples);
  Status add_samples(Changes changes, std::uint64_t sequence);
  Status add_trailer(const log::Place& end);
  void note_written(const Commit& commit);
  Status flush(std::uint64_t number);
  Status flush_now();
  void enlist();
  // Returns false if some decision is out of reach.
  static bool flush_decisions();
  Status await_archiver(std::uint64_t number);
  Status with_overlay(FunctionRef<Status(log::Overlay&)> use);

  Status seal();
  Status apply_up_to(std::uint64_t last, const log::Readers& readers);
  Status note_applied(const log::Place& before, const log::Readers& readers);
  void spread_checkpoint(const log::Place& from, const log::Place& to) const;
  Status break_oldest_pin(Need need);
  Status raise_lowest_pin(std::uint64_t number);
  Status move_start();
  Status move_records_to_front();
  void reset_places(std::uint64_t number);
  void wait_for_newcomers();
  Status leave_log(const log::Readers& readers);

  std::uint64_t log_limit_;
  Backlog backlog_;
  log::Batch batch_;
  Vector<std::byte> buffered_;
  Owned<Cover> cover_;  // From `prepare` to `write`.
  std::optional<std::uint64_t> shown_applied_;
  os::Doorbells bells_;

  log::Place part_end_;         // After the roster that waits for its decision.
  std::uint64_t own_mark_ = 0;  // For FileCursor::rosters_by.
  // Its place among the engines whose logs may have a decision that is not durable.
  bool is_decider_ = false;
  FileEngine* next_decider_ = nullptr;
};

}  // namespace snapshot::engine
