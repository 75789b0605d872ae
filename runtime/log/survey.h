// Reads a log and says what it holds. A survey needs no file, no lock and no right to write, and it
// does not ask whose log this is.
#pragma once

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <optional>

#include "base/extent.h"
#include "base/status.h"
#include "base/vector.h"
#include "log/format.h"
#include "log/record_reader.h"
#include "os/file.h"

namespace snapshot::log {

// Live records that lie end to end. A record is live if recovery must write it to the file.
struct Stretch {
  enum class Kind : std::uint8_t {
    redo,    // The file engine's commits.
    series,  // The pmem engine's small commits.
    holes,   // The holes of the pmem engine's last commit, which may not have been made yet.
    undo,    // The old bytes of a commit that the pmem engine did not finish.
  };

  Kind kind = Kind::redo;
  Extent records;
  RecordHeader first;
  std::uint64_t commits = 0;
  std::uint64_t bytes = 0;  // In the entries.
  std::uint64_t end = 0;    // In the file, of the entry that reaches furthest.
  // For undo records in the first lane: the rule that holds once they are undone.
  std::optional<LengthRule> rule_before;
  // For a series: the writer had stored even its last commit to the file.
  bool is_stored = false;

  // Counts the record's entries in `bytes` and `end`.
  void measure(const Record& record);
};

constexpr Header no_header() {
  Header header;
  header.magic = 0;
  return header;
}

struct Survey {
  Status damage;  // If this is not ok, only `last_commit` means anything below `header`.
  std::uint64_t log_length = 0;
  // Its magic is 0 if the writer never got as far as to write it, or has emptied the log.
  Header header = no_header();

  Vector<Stretch> live;
  LengthRule rule;
  // Where a record is that shows some of what the file held before the live ones, or 0.
  std::uint64_t anchors_at = 0;

  // File engine: the file's length after the last commit, and the least and greatest after any.
  std::uint64_t last_length = 0;
  std::uint64_t shortest = 0;
  std::uint64_t longest = 0;
  // File engine: one of the commits is a cover, so the file may have more than zeros beyond that.
  bool has_cover = false;
  // File engine: the log ends where no writer leaves its end.
  bool is_cut_short = false;
  // File engine: the roster that the records end with, if no decision follows it (log/peers.h). Its
  // commit counts only if the caller has set `keeps_undecided`.
  Extent undecided;
  bool keeps_undecided = false;
  // Pmem engine: its parts are of different moments, as in a copy that was made while it changed.
  bool is_uneven = false;

  // The number of the last commit that was decided.
  std::uint64_t last_commit = 0;
  // The number for the recovered file. It is past any that a lost commit can have had.
  std::uint64_t recovered_commit = 0;

  [[nodiscard]] bool has_header() const { return header.magic != 0; }
  [[nodiscard]] bool has_kept_undecided() const { return keeps_undecided && !undecided.empty(); }
  [[nodiscard]] RecordReader reader(const os::File& log) const {
    return {log, log_length, header.salt};
  }
  // Notes what is wrong with the log, unless something already is.
  void find_damage(const char* reason, std::uint64_t number = 0) {
    if (!damage.is_ok()) return;
    damage = Status::refused(EUCLEAN, Subject::log, reason, static_cast<std::uint32_t>(number));
  }
};

// It gives the spare header if the first is torn, and checks nothing else.
Status read_header(const os::File& log, Header& header);
// Durably replaces the header. `may_tear` is for persistent memory.
Status write_header(const os::File& log, Header& header, bool may_tear);

// This fails only if a read does. What is wrong with the log is put in `survey`, which must be new.
Status survey_log(const os::File& log, Survey& survey);

// For a log that may be in use. Gives its header, and the number of a commit that was the last at
// some instant during the call. The header's magic is 0 if the log has no sound one.
Status read_last_commit(const os::File& log, Header& header, std::uint64_t& number);

// The parts of survey_log that follow the header, one for each engine.
Status survey_file(RecordReader& reader, Survey& survey);
Status survey_pmem(RecordReader& reader, const os::File& log, Survey& survey);

// Whether the first `most` bytes of data in `extent`, holes aside, are all zero.
Status holds_only_zeros(const os::File& file, Extent extent, std::uint64_t most, bool& result);

}  // namespace snapshot::log
