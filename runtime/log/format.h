// The layout of a log, as docs/log-format.md gives it. Users' logs outlive releases: a change here
// is a new format version.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/extent.h"
#include "base/status.h"
#include "os/file.h"

namespace snapshot::log {

inline constexpr std::string_view suffix = ".snapshot-log";
inline constexpr std::uint64_t magic = 0x474f4c5350414e53;  // "SNAPSLOG"
inline constexpr std::uint32_t format_version = 3;
inline constexpr std::uint32_t oldest_format_version = 1;

// What a disk writes whole or not at all.
inline constexpr std::uint64_t sector_size = 512;

// A Target has 52 bits for an offset.
inline constexpr std::uint64_t longest_file = (std::uint64_t{1} << 52) - 1;

// A pin has 50 bits for the number of a commit.
inline constexpr std::uint64_t highest_number = (std::uint64_t{1} << 50) - 1;

enum class EngineKind : std::uint32_t { pmem = 1, file = 2 };  // NOLINT(performance-enum-size)

// One word, which a device writes whole or not at all. It holds a number, a tag of two bits, and
// ten bits of parity that show damage.
template <class Tag>
struct Guarded {
  Tag tag{};
  std::uint64_t number = 0;

  [[nodiscard]] constexpr std::uint64_t encode() const {
    const std::uint64_t payload = (number << 12) | (static_cast<std::uint64_t>(tag) << 10);
    return payload | parity(payload);
  }

  static constexpr std::optional<Guarded> decode(std::uint64_t word) {
    if (parity(word) != 0) return std::nullopt;
    return Guarded{static_cast<Tag>((word >> 10) & 3), word >> 12};
  }

 private:
  static constexpr std::uint64_t parity(std::uint64_t word) {
    word ^= word >> 40;
    word ^= word >> 20;
    return (word ^ (word >> 10)) & 0x3ff;
  }
};

// What recovery must do about the file's length.
enum class Tail : std::uint8_t {
  settled,  // Nothing.
  growing,  // Cut off growth that was not committed. It holds only zeros.
  cutting,  // Finish a commit that made the file shorter, or made holes in it.
  fresh,    // Remove the file: its creator only sized it.
};
using LengthRule = Guarded<Tail>;

// A commit is named by a timeline, which is a random id, and by its number on that timeline.
struct CommitName {
  std::array<std::uint64_t, 2> timeline{};  // Zeros in a log of version 1 or 2.
  std::uint64_t number = 0;

  bool operator==(const CommitName&) const = default;
};

// One sector, at the start of the log.
struct Header {
  enum Flag : std::uint64_t {  // NOLINT(performance-enum-size)
    // Redo records on persistent memory. Each is durable once it is there, and may be torn between
    // any two words.
    on_pmem = 1,
    paused = 2,    // The writer has ended in order under a pin, so no commit is lost.
    over = 4,      // The file needs nothing of the log, which stays whole only for a feed.
    archived = 8,  // The writer waits for the archiver.
  };

  std::uint64_t magic = log::magic;
  std::uint32_t version = format_version;
  EngineKind engine = EngineKind::pmem;
  std::uint64_t checksum = 0;
  std::uint64_t salt = 0;
  std::uint64_t first_sequence = 0;
  // File engine: with the length that the file had before the first record.
  std::uint64_t length_rule = 0;
  os::Birth file;
  os::Birth log;
  // File engine: checksums of some blocks of the file, as they were before the first record.
  std::array<std::uint32_t, 32> witnesses{};
  // Pmem engine: the os::boot_id of the writer. Until the machine starts again, no store to the
  // file is lost. It is 0 if one may be lost all the same, as on a disk.
  std::uint64_t boot = 0;
  // The name of the commit that the file held before the first record.
  CommitName base;
  // A random id of the run: the time from a writer's start to its end or its crash. It is even
  // if the file is a standby.
  std::uint64_t run = 0;
  // 1 if the file's label durably named this run before the header was written.
  std::uint64_t is_labelled = 0;
  // File engine: how far past first_redo_record the first record lies. The records before it are
  // applied, and the commit and sequence number before them all are these.
  std::uint64_t start = 0;
  std::uint64_t oldest_commit = 0;
  std::uint64_t oldest_sequence = 0;
  // File engine: how far in all the records of this salt have been moved toward the front.
  std::uint64_t shift = 0;
  // Pins of earlier commits do not count.
  std::uint64_t lowest_pin = 0;
  std::uint64_t flags = 0;
  // Once the run is over: the name of what the file then held.
  CommitName outcome;
  std::array<std::byte, 184> unused{};

  [[nodiscard]] bool has(Flag flag) const { return (flags & flag) != 0; }
  void set(Flag flag, bool value) { flags = value ? flags | flag : flags & ~flag; }
  [[nodiscard]] std::uint64_t expected_checksum() const;
  [[nodiscard]] bool is_sound() const;
};
static_assert(sizeof(Header) == sector_size);

constexpr bool is_standby(std::uint64_t run) { return run != 0 && run % 2 == 0; }
// A run goes on when a standby is promoted under a pin.
constexpr bool is_same_run(std::uint64_t run, std::uint64_t other) { return run / 2 == other / 2; }

// Where up to a block of bytes belongs in the file. It never crosses the edge of a block.
struct Target {
  static constexpr std::uint64_t encode(Extent extent) {
    return (extent.start << 12) | (extent.length - 1);
  }
  static constexpr Extent decode(std::uint64_t word) { return {word >> 12, (word & 0xfff) + 1}; }
};

// A record is this, then entries (a Target and its bytes, padded to a word), then samples.
struct RecordHeader {
  enum Flag : std::uint16_t {
    ends_commit = 1,   // No more records belong to this commit.
    continuation = 2,  // Not the first record of its commit.
    seal = 4,          // File engine: no commit; it only says what is synced.
    checks_file = 8,   // Pmem engine, version 1: `link` is the checksum of the new bytes.
    in_series = 16,    // Pmem engine: a redo record. The next begins on the next line.
    holes = 32,        // Each entry is one word: the length of a hole that begins at its target.
    cut = 64,          // With `holes`: its commit shortens the file, and the hole is what it loses.
    number = 128,      // Its one entry is a word, the number of its commit, which skips ahead.
    roster = 256,      // Its entries are an id, and then PeerFacts and a path for each peer.
    decision = 512,    // It has no entries. The commit of the roster before it is made.
    cover = 1024,      // Its commit changes nothing, and the file may hold anything in its holes.
  };

  std::uint64_t checksum = 0;  // Of the rest of the record, seeded with the salt.
  std::uint64_t sequence = 0;
  // In a redo record, the file's length after the commit, and for the file engine the last sequence
  // synced. In an undo record, the LengthRule before the commit, and where the next record is.
  std::uint64_t length = 0;
  std::uint64_t link = 0;
  std::uint32_t size = 0;
  std::uint16_t samples = 0;
  std::uint16_t flags = 0;

  [[nodiscard]] bool has(Flag flag) const { return (flags & flag) != 0; }
  // The distance from the start of this record to the start of the next.
  [[nodiscard]] std::uint64_t stride() const {
    return has(in_series) ? round_up(size, line_size) : size;
  }
};
static_assert(sizeof(RecordHeader) == 40);

// What a roster (log/roster.h) says of each file in a commit of several.
struct PeerFacts {
  std::uint64_t run = 0;
  os::Birth birth;
  std::uint64_t number = 0;    // Of its last commit, once this one is made.
  std::uint64_t has_part = 0;  // 1 if this one changes it.
};

// What some bytes of one word hold on the other side of the commit: before it in a redo record,
// after it in an undo record. In a cover it is what a word of a hole is about to get. Recovery
// tells by these whether the file is the log's own.
struct Sample {
  std::uint64_t target = 0;
  std::uint64_t word = 0;  // Each byte is where it is in the aligned word.
};

inline constexpr std::size_t longest_record = 64 * kib;
inline constexpr std::size_t most_samples = 16;

constexpr std::size_t entry_size(std::uint64_t length) {
  return word_size + round_up(length, word_size);
}

template <class Visitor>  // Status(std::uint64_t offset, Bytes)
[[gnu::always_inline]] inline Status for_each_entry(Bytes entries, Visitor visit) {
  for (const std::byte* at = entries.data(); at != entries.data() + entries.size();) {
    const Extent target = Target::decode(load_word(at));
    // For the usual entry, the processor need not wait for the length to find the next.
    if (target.length == word_size) [[likely]] {
      TRY(visit(target.start, Bytes(at + word_size, word_size)));
      at += entry_size(word_size);
      continue;
    }
    TRY(visit(target.start, Bytes(at + word_size, target.length)));
    at += entry_size(target.length);
  }
  return Status::ok();
}

// The header's block has two more things, which only help to tell whether the file is the log's
// own: a record whose samples are the anchors (log/anchors.h), and the file's path
// (log/original.h). Its peers' paths may follow that (log/roster.h).
inline constexpr Extent anchors_area = {kib, kib};
inline constexpr Extent path_area = {2 * kib, 2 * kib};

// What a writer has done in its run. It is only for people to read. On a disk it follows each seal.
struct Tally {
  std::uint64_t first_commit = 0;  // The number that the run began with.
  std::uint64_t bytes = 0;         // In the entries of its records.
  std::uint64_t flushes = 0;
  std::uint64_t page_scans = 0;
};

// The header's second sector is the board, for the writer and its readers (log/pins.h).
namespace board {

inline constexpr std::uint64_t help_at = 520;  // Two guarded words.
// A reader sets this word to make the pmem engine look for pins.
inline constexpr std::uint64_t call_at = 536;
inline constexpr std::uint64_t writers_bell_at = 544;
inline constexpr std::uint64_t feeds_bell_at = 548;
// A random id of the last writer to go on with a log that readers had kept, or 0.
inline constexpr std::uint64_t adopter_at = 552;
inline constexpr std::uint64_t tally_at = 576;  // On persistent memory.
// There a header can be torn. So this much of a new one is written here first.
inline constexpr Extent spare_header = {640, 384};
static_assert(offsetof(Header, unused) <= spare_header.length);

}  // namespace board

// The file engine's log is the header's block, then records end to end.
inline constexpr std::uint64_t first_redo_record = block_size;

// The pmem engine's log has lanes. Each has a status, and two slots that its commits use in turn.
namespace lanes {

enum class Phase : std::uint8_t {
  unused,
  applying,  // The commit's records are durable.
  finished,  // So are its bytes in the file: it is retired.
  stored,    // They are all in the file, but perhaps only in the processor's cache.
};
using LaneStatus = Guarded<Phase>;  // With the sequence of a commit's first record.

inline constexpr unsigned most_lanes = 64;
inline constexpr std::uint64_t length_rule_at = sizeof(Header);

constexpr std::uint64_t status_at(unsigned lane) { return block_size + (lane * line_size); }
// This word is odd during a commit. Its other bits count the bytes in the lane's entries.
constexpr std::uint64_t activity_at(unsigned lane) { return status_at(lane) + word_size; }
constexpr std::uint64_t slot_at(unsigned lane, unsigned side) {
  return (2 * block_size) + (((2 * std::uint64_t{lane}) + side) * longest_record);
}

}  // namespace lanes
}  // namespace snapshot::log
