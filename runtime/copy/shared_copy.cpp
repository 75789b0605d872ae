#include "copy/shared_copy.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>

#include "os/descriptor.h"
#include "os/memory.h"
#include "track/address_map.h"

namespace snapshot::copy {

namespace address_map = track::address_map;

SharedCopy::~SharedCopy() {
  os::unmap(window_.range());
  for (const Span& span : spans_) {
    address_map::set({span.range()});  // It only removes, so it has room.
    os::unmap(span.range());
  }
}

Status SharedCopy::resize(std::uint64_t length) const {
  // The kernel would send a signal too, for a file that the program knows nothing of.
  if (start_ + length > os::longest_allowed())
    return Status::failed(EFBIG, "extend", Subject::copy);
  return file_.truncate(start_ + length);
}

Status SharedCopy::for_each_data(Extent extent, Visitor visit) const {
  std::uint64_t reached = 0;
  return file_.for_each_data(in_file(extent), [&](Extent data) {
    const Extent pages = whole_pages({data.start - start_, data.length}).within(extent);
    const Extent fresh = pages.from(std::max(pages.start, std::exchange(reached, pages.end())));
    return fresh.empty() ? Status::ok() : visit(fresh);
  });
}

Status SharedCopy::reach(std::uint64_t length) {
  if (!window_.extent.empty() && window_.extent.length >= length) return Status::ok();
  // With room to grow, so that a file which is appended to is seldom mapped again.
  Extent range = os::quiet_range(round_up(length + std::clamp(length / 2, mib, gib), page_size()));
  TRY(os::map(range, PROT_READ | PROT_WRITE, MAP_SHARED, file_.fd(), start_));
  best_effort(os::advise(range, MADV_DONTDUMP));  // It only makes a core file smaller.
  os::unmap(window_.range());
  window_ = {{0, range.length}, range.start};
  return Status::ok();
}

Status SharedCopy::map(const Span& span) {
  Extent range = span.range();
  TRY(prepare_to_change(range));
  Span placed = span;
  placed.traits = {.protection = span.traits.rights()};
  TRY(os::map(range, placed.traits.protection, MAP_SHARED | MAP_FIXED, file_.fd(),
              start_ + span.extent.start));
  const Status status = change_traits(range, placed.traits, span.traits);
  const std::span<Span> replaced = cut_out(range);
  const std::size_t index = replaced.data() - spans_.data();
  spans_.erase(index, replaced.size());
  if (status.is_ok()) {
    spans_.insert_reserved(index, placed);
  } else {
    os::unmap(range);
  }
  address_map::set({range, span.extent.start, status.is_ok() ? &tracker_ : nullptr});
  tidy();
  return status;
}

Status SharedCopy::release(Extent range, bool evicts) {
  TRY(prepare_to_change(range));
  Status status;
  for (Span& span : cut_out(range)) {
    if (!evicts && --span.users != 0) continue;
    Extent gone = span.range();
    address_map::set({gone});
    if (evicts) {
      // Other threads may go on reading until the new mapping is made, as without Snapshot.
      status = os::map(gone, span.traits.rights(), MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
                       file_.fd(), start_ + span.extent.start);
      if (!status.is_ok()) status = os::hold(gone, MAP_FIXED);
    } else {
      os::unmap(gone);
    }
    span.extent.length = 0;
  }
  tidy();
  return status;
}

Status SharedCopy::change(Extent range, FunctionRef<Status(Traits&)> edit) {
  TRY(prepare_to_change(range));
  Status status;
  for (Span& span : cut_out(range)) {
    Traits wanted = span.traits;
    if (status.is_ok()) status = edit(wanted);
    if (status.is_ok()) status = change_traits(span.range(), span.traits, wanted);
  }
  tidy();
  return status;
}

std::span<const Span> SharedCopy::spans_at(Extent range) const {
  const auto is_before = [&](const Span& span) { return span.range().end() <= range.start; };
  const auto is_not_after = [&](const Span& span) { return span.address < range.end(); };
  return {std::ranges::partition_point(spans_, is_before),
          std::ranges::partition_point(spans_, is_not_after)};
}

void SharedCopy::leave_parent() {
  for (Span& span : spans_) {
    span.traits.lock = os::Lock::none;  // A child inherits no locks.
    if (!span.traits.skips_children) continue;
    if (address_map::reserve(1).is_ok()) address_map::set({span.range()});
    span.extent.length = 0;
  }
  tidy();
  stored_.clear();
  is_watching_ = false;
}

Status SharedCopy::find_stored() {
  is_watching_ = true;
  for (const Span& span : spans_) TRY(note_stored(span));
  return Status::ok();
}

bool SharedCopy::can_watch() const {
  return std::ranges::all_of(spans_, [](const Span& span) {
    return span.traits.lock == os::Lock::none && page_watcher->can_watch(span.range());
  });
}

Status SharedCopy::find_touched(ExtentSet& pages) const {
  for (const Span& span : spans_) {
    TRY(page_watcher->for_each_resident(
        span.range(), [&](Extent run) { return pages.add(span.extent_of(run)); }));
  }
  return Status::ok();
}

Status SharedCopy::note_stored(const Span& span) {
  if ((span.traits.protection & PROT_WRITE) == 0) return Status::ok();
  // The kernel forgets the pages that it tells of, so if one cannot be noted, all count.
  TRY(stored_.reserve());
  const auto note = [&](Extent run) {
    TRY(stored_.add(span.extent_of(run)));
    return stored_.reserve();
  };
  const bool is_watched = is_watching_ && span.traits.lock == os::Lock::none;
  if (is_watched && page_watcher->for_each_stored(span.range(), note).is_ok()) return Status::ok();
  return stored_.add(span.extent);
}

// Takes the memory that a change of these mappings needs, and what the kernel knows of their pages.
Status SharedCopy::prepare_to_change(Extent range) {
  TRY(spans_.reserve(spans_.size() + 3));
  TRY(address_map::reserve(spans_at(range).size() + 1));
  for (const Span& span : spans_at(range)) {
    TRY(note_stored(span.part(span.extent_of(span.range().within(range)))));
  }
  return Status::ok();
}

// Makes each span lie wholly inside the range or wholly outside, and gives those inside.
std::span<Span> SharedCopy::cut_out(Extent range) {
  for (const std::uint64_t edge : {range.start, range.end()}) {
    const std::span<const Span> found = spans_at({edge, 1});
    if (found.empty() || found[0].address == edge) continue;
    const std::size_t index = found.data() - spans_.data();
    const Span whole = found[0];
    spans_[index].extent.length = edge - whole.address;
    spans_.insert_reserved(index + 1, whole.part(whole.extent.from(spans_[index].extent.end())));
  }
  const std::span<const Span> inside = spans_at(range);
  return {spans_.begin() + (inside.data() - spans_.data()), inside.size()};
}

// Drops empty spans, and joins those that can be.
void SharedCopy::tidy() {
  std::size_t count = 0;
  for (const Span& span : spans_) {
    if (span.extent.empty() || (count != 0 && spans_[count - 1].absorb(span))) continue;
    spans_[count++] = span;
  }
  spans_.shrink(count);
}

}  // namespace snapshot::copy
