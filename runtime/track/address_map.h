// Which addresses are managed, and what they show. Any thread or signal handler may look at any
// time. Changes are made one at a time, with signals blocked.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/extent.h"
#include "base/status.h"

namespace snapshot::track {

class Tracker;

// Addresses that show consecutive bytes of one file, or a gap between such, which has no tracker.
struct View {
  Extent range;
  std::uint64_t offset = 0;
  Tracker* tracker = nullptr;

  [[nodiscard]] std::uint64_t offset_of(std::uint64_t address) const {
    return offset + (address - range.start);
  }
  [[nodiscard]] Extent in_file() const { return {offset, range.length}; }
  [[nodiscard]] View within(Extent other) const {
    const Extent part = range.within(other);
    return {part, offset_of(part.start), tracker};
  }
};

namespace address_map {

// Differs after every change, and is odd during one.
[[gnu::visibility("hidden")]] extern std::atomic<std::uint64_t> version asm("snapshot_map_version");

View find(std::uint64_t address);
bool overlaps(Extent range);

// Makes sure that the next `count` calls of set have the memory that they need.
Status reserve(std::size_t count);
// Replaces whatever was known about view.range.
void set(View view);

// Visits the views and gaps in `range`, cut to fit it. The visitor may change the map.
template <class Visitor>  // Status(View)
Status for_each(Extent range, Visitor visit) {
  while (!range.empty()) {
    const View view = find(range.start).within(range);
    if (view.range.empty()) break;  // The last address of all is in no extent.
    TRY(visit(view));
    range = range.from(view.range.end());
  }
  return Status::ok();
}

}  // namespace address_map
}  // namespace snapshot::track
