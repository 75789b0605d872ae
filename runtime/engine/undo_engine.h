// The engine for persistent memory: old bytes to the log, then new bytes to the file.
//
//   U1. No byte changes in the file until its undo record is durable.
//   U2. Recovery undoes the last record of each lane, unless it is retired or the file holds all of
//       its new bytes. A small commit in the first lane is left for that check, which saves a
//       barrier.
//   U3. So that record is superseded or retired before any other commit changes the file.
//   U4. A lane uses its two slots in turn, so a torn record never uncovers one older than the last.
//   U5. A commit in another lane writes no byte but its own: its neighbours may be other threads'.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/heap.h"
#include "engine/engine.h"
#include "log/record_builder.h"
#include "os/pmem.h"

namespace snapshot::engine {

class UndoEngine final : public Engine {
 public:
  UndoEngine(const os::File& file, const os::File& log, os::Medium medium);

  Status commit(Changes changes, std::uint64_t length, Ticket& ticket) override;
  Status read(std::uint64_t offset, MutableBytes buffer, Bytes& bytes) override;
  Status checkpoint() override;
  Status open_lane(unsigned& lane) override;
  [[nodiscard]] bool fits_lane(Changes changes) const override;
  Status commit_in_lane(unsigned lane, Changes changes) override;
  [[nodiscard]] const std::byte* mapped_file() const override { return file_memory_.at(0); }
  void abandon() override;

 private:
  struct Lane {
    Lane(unsigned index, std::uint64_t sequence) : index(index), sequence(sequence) {}

    unsigned index;
    unsigned side = 0;
    std::uint64_t sequence;  // Of its last record.
    std::size_t staged_size = 0;
    log::RecordBuilder record;
    // The new bytes of the changes in `record`, end to end.
    alignas(line_size) std::array<std::byte, log::longest_record> staged;
  };

  Status format_log() override;
  Status set_tail(log::Tail tail) override;
  Status make_reachable(std::uint64_t length) override { return file_memory_.cover(length); }

  Status commit_small(Changes changes);
  Status commit_large(Changes changes, std::uint64_t length);
  Status cut_file();

  std::size_t stage(Lane& lane, Changes changes, std::size_t samples);
  void write_first_record(Lane& lane, std::uint16_t flags, std::uint64_t link);
  void write_overflow(Changes changes);
  void write_directly(Changes changes);
  void set_status(const Lane& lane, log::undo::Phase phase, std::uint64_t sequence);
  Status retire_live_record();

  [[nodiscard]] std::uint64_t overflow_start() const { return log::undo::slot_at(lane_count_, 0); }
  Status extend_log(std::uint64_t length);
  void trim_log();

  os::Pmem file_memory_;
  os::Pmem log_memory_;
  std::uint64_t log_length_ = 0;
  bool has_live_record_ = false;
  unsigned lane_count_ = 0;
  std::array<Owned<Lane>, log::undo::most_lanes> lanes_;
};

}  // namespace snapshot::engine
