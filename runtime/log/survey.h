// Finds the live records in each engine's log. Both put them in the plan, and a damaged log's fault
// in plan.problem.
#pragma once

#include <cstdint>

#include "base/status.h"
#include "log/format.h"
#include "log/plan.h"
#include "log/record_reader.h"
#include "os/file.h"

namespace snapshot::log {

// What the log lets one expect of the file's length.
struct Survey {
  Tail tail = Tail::settled;
  std::uint64_t shortest = 0;  // The file has been no shorter than this since the records began.
  std::uint64_t zeros_from = longest_file;  // Nothing was ever written at or past this.
  std::uint64_t longest = longest_file;
  bool is_cut_short = false;     // The log ends where no writer leaves its end.
  bool was_overwritten = false;  // The file lacks bytes that it is known to have held.
  bool was_whole = false;        // It was overwritten, and had needed no repair.
};

Status survey_file(RecordReader& reader, Plan& plan, Survey& survey);
Status survey_pmem(RecordReader& reader, const os::File& log, const os::File& file, Plan& plan,
                   Survey& survey);

inline Status damage(const char* reason, std::uint64_t number = 0) {
  return Status::refused(EUCLEAN, Subject::log, reason, static_cast<std::uint32_t>(number));
}

// Adds a record's entries to `bytes`, and gives the end of the highest.
inline std::uint64_t measure(const Record& record, std::uint64_t& bytes) {
  std::uint64_t end = 0;
  best_effort(record.for_each_entry([&](std::uint64_t offset, Bytes entry) {  // It cannot fail.
    bytes += entry.size();
    end = std::max(end, offset + entry.size());
    return Status::ok();
  }));
  return end;
}

}  // namespace snapshot::log
