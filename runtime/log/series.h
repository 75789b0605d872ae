// Reads a series: the redo records that follow each other in a slot of the pmem engine's first
// lane.
#pragma once

#include <cstdint>

#include "base/extent.h"
#include "base/status.h"
#include "log/record_reader.h"
#include "os/file.h"

namespace snapshot::log {

// Each record is durable before the next is written. So if one in either slot is numbered above
// `sequence`, the one after `sequence` is damaged, and not just torn.
Status has_record_after(RecordReader& reader, std::uint64_t sequence, bool& result);

// What the file lacks of a series.
enum class Lack : std::uint8_t { nothing, last_commit, earlier_commits };

// `series` is all its records, and `last` is the number of the last.
Status compare_series(RecordReader& reader, Extent series, std::uint64_t last, const os::File& file,
                      Lack& lack);

}  // namespace snapshot::log
