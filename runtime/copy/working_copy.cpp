#include "copy/working_copy.h"

#include <algorithm>
#include <cerrno>

#include "abi/abi.h"
#include "os/memory.h"
#include "track/address_map.h"

namespace snapshot::copy {

constinit Immortal<os::PageWatcher> page_watcher;

namespace {

namespace address_map = track::address_map;

constexpr int placing_flags = MAP_FIXED | MAP_FIXED_NOREPLACE;
#ifdef MAP_32BIT
constexpr int confining_flags = MAP_32BIT;
#else
constexpr int confining_flags = 0;
#endif

bool has_private_pages(const Span& span) {
  return !page_watcher
              ->for_each_private(span.range(),
                                 [](Extent /*run*/) { return Status::quiet(ECANCELED); })
              .is_ok();
}

Traits blend(Traits traits, const MapRequest& request) {
  traits.protection |= request.protection;
  traits.may_write |= request.may_write;
  traits.lock = std::max(traits.lock, request.lock);
  // It cannot be told which of the two is unmapped first, and a lock that stayed on would hang.
  if (traits.open_file != request.open_file) traits.open_file = 0;
  traits.is_blended = true;
  return traits;
}

}  // namespace

WorkingCopy::~WorkingCopy() {
  end_guard();
  for (const Span& span : spans_) {
    if (span.users != 0) address_map::set({span.range()});  // It only removes, so it has room.
    os::unmap(span.range());
  }
}

Status WorkingCopy::map(MapRequest& request) {
  request.store_guard = guard_;
  const bool replaces = (request.flags & MAP_FIXED) != 0;
  if (replaces) __atomic_store_n(&__snapshot_overlaid, 1, __ATOMIC_RELAXED);
  if (shared_) {
    if (!replaces) TRY(claim_address(request));
    const Status status =
        shared_->map({request.in_file(), request.range.start, 1, request.traits()});
    if (!status.is_ok() && !replaces) os::unmap(request.range);
    return status;
  }
  TRY(split_round(request.in_file()));
  std::uint64_t forced = 0;
  TRY(find_forced_address(request, forced));
  if (forced != 0) {
    request.range.start = forced;
  } else {
    TRY(claim_address(request));
  }

  const bool is_claimed = forced == 0 || replaces;
  Status status;
  Extent rest = request.in_file();
  while (status.is_ok() && !rest.empty()) status = place_next(request, is_claimed, rest);
  if (!status.is_ok()) {
    if (forced == 0) os::unmap(request.range.from(request.range.end() - rest.length));
    const Release how = replaces ? Release::unmap : Release::take_back;
    // The first failure counts.
    best_effort(release(Extent::between(request.offset, rest.start), how));
  }
  tidy();
  return status.code() == EEXIST ? second_address : status;
}

// The address that the request must have since part of it is mapped already, or 0.
Status WorkingCopy::find_forced_address(const MapRequest& request, std::uint64_t& address) const {
  for (const Span& span : spans_in(request.in_file())) {
    if (span.users == 0) continue;
    const std::uint64_t implied = address_of(span.at(request.offset));
    if (address != 0 && address != implied) return second_address;
    address = implied;
  }
  if (address == 0 || (request.flags & placing_flags) == 0) return Status::ok();
  if (address != request.range.start) return second_address;
  return (request.flags & MAP_FIXED_NOREPLACE) != 0 ? Status::quiet(EEXIST) : Status::ok();
}

Status WorkingCopy::claim_address(MapRequest& request) {
  const int flags = request.flags & (placing_flags | confining_flags);
  if (request.range.start == 0 && flags == 0) {
    // At home the file can grow, its parts can be mapped in any order, and it has its granules to
    // itself, so that stores to other memory pass the inline check.
    const auto is_free_at_home = [&] {
      Extent range = {home_ + request.offset, request.range.length};
      if (home_ == 0 || !os::hold(range, MAP_FIXED_NOREPLACE).is_ok()) return false;
      request.range = range;
      return true;
    };
    if (is_free_at_home()) return Status::ok();
    home_ = os::find_room(std::max(8 * gib, 4 * request.in_file().end()),
                          std::uint64_t{1} << abi::granule_shift);
    if (is_free_at_home()) return Status::ok();
  }
  return os::hold(request.range, flags).quietly();
}

// Maps the first span or gap of `rest`, and takes it off.
Status WorkingCopy::place_next(const MapRequest& request, bool is_claimed, Extent& rest) {
  const std::uint64_t address = request.range.start + (rest.start - request.offset);
  const std::size_t index = first_after(rest.start);
  const std::uint64_t next = index < spans_.size() ? spans_[index].extent.start : UINT64_MAX;
  TRY(address_map::reserve(1));

  if (next > rest.start) {
    TRY(add_span(index, {rest.within({0, next}), address, 1, request.traits()},
                 is_claimed ? MAP_FIXED : MAP_FIXED_NOREPLACE));
  } else if (Span& span = spans_[index]; span.users == 0) {
    Extent range = {address, span.extent.length};
    if (!is_claimed) TRY(os::hold(range, MAP_FIXED_NOREPLACE));
    page_watcher->forget(span.range());
    Status status = change_traits(span.range(), span.traits, request.traits());
    if (status.is_ok()) status = os::move(span.range(), address, false);
    if (!status.is_ok() && !is_claimed) os::unmap(range);
    TRY(status);
    span = {span.extent, address, 1, span.traits};
  } else {
    const bool replaces = (request.flags & MAP_FIXED) != 0;
    const Traits traits = replaces ? request.traits() : blend(span.traits, request);
    TRY(change_traits(span.range(), span.traits, traits));
    span.users += replaces ? 0 : 1;
  }
  address_map::set({spans_[index].range(), rest.start, &tracker_});
  rest = rest.from(spans_[index].extent.end());
  return Status::ok();
}

Status WorkingCopy::add_span(std::size_t index, Span span, int flags) {
  TRY(spans_.reserve(spans_.size() + 1));
  Extent range = span.range();
  Traits fresh = {.protection = span.traits.protection};
  TRY(os::map(range, fresh.protection, MAP_PRIVATE | MAP_NORESERVE | flags, file_.fd(),
              span.extent.start));
  span.address = range.start;
  Status status = change_traits(range, fresh, span.traits);
  if (status.is_ok()) status = show_stand_ins({&span, 1}, span.extent);
  for (const Extent hole : holes_.runs_in(span.extent)) {
    if (status.is_ok()) status = blank_.add(hole);
    if (status.is_ok()) status = back(span, hole.within(span.extent), nullptr);
  }
  if (!status.is_ok()) os::unmap(range);
  TRY(status);
  spans_.insert_reserved(index, span);
  return Status::ok();
}

Status WorkingCopy::unmap(const track::View& view) {
  return shared_ ? shared_->unmap(view.range) : release(view.in_file(), Release::unmap);
}

Status WorkingCopy::evict(const track::View& view) {
  return shared_ ? shared_->evict(view.range) : release(view.in_file(), Release::evict);
}

Status WorkingCopy::release(Extent extent, Release how) {
  const bool evicts = how == Release::evict;
  TRY(split_round(extent));
  Status status;
  for (std::size_t index = first_after(extent.start);
       status.is_ok() && index < spans_.size() && spans_[index].extent.overlaps(extent); ++index) {
    Span& span = spans_[index];
    if (span.users > 1 && !evicts) {
      --span.users;
    } else if (span.users != 0) {
      status = park(span, evicts);
      if (status.is_ok() || how != Release::take_back) continue;
      // The program never learnt this address, so the pages can be parked where they are.
      span.users = 0;
      address_map::set({span.range()});
      status = Status::ok();
    }
  }
  tidy();
  return status;
}

// Leaves the span empty if it had nothing worth keeping.
Status WorkingCopy::park(Span& span, bool keep_address) {
  TRY(address_map::reserve(1));
  Extent range = span.range();
  if (has_private_pages(span)) {
    // What the program asked for ends with its mapping.
    TRY(change_traits(range, span.traits, {.protection = span.traits.protection}));
    Extent parking = os::quiet_range(range.length);
    TRY(os::hold(parking, 0));
    page_watcher->forget(range);
    const Status status = os::move(range, parking.start, keep_address);
    if (!status.is_ok()) os::unmap(parking);
    TRY(status);
    span.address = parking.start;
  } else {
    if (!keep_address) os::unmap(range);
    span.extent.length = 0;
  }
  span.users = 0;
  address_map::set({range});
  // The file's own pages stay for threads that read until the new mapping is made. An older kernel
  // leaves a gap instead.
  if (keep_address) best_effort(os::hold(range, MAP_FIXED_NOREPLACE));
  return Status::ok();
}

Status WorkingCopy::change(const track::View& view, FunctionRef<Status(Traits&)> edit) {
  if (shared_) return shared_->change(view.range, edit);
  const Extent extent = view.in_file();
  TRY(split_round(extent));
  Status status;
  for (Span& span : spans_) {
    if (!status.is_ok() || !span.extent.overlaps(extent)) continue;
    Traits wanted = span.traits;
    status = edit(wanted);
    if (status.is_ok()) status = change_traits(span.range(), span.traits, wanted);
  }
  tidy();
  return status;
}

Status WorkingCopy::cover(Extent extent) {
  if (shared_) return Status::ok();
  // So that a file written piece by piece needs few spans.
  constexpr std::uint64_t unit = 64 * mib;
  Status status;
  bool has_added = false;
  while (status.is_ok() && !extent.empty()) {
    const std::size_t index = first_after(extent.start);
    const std::uint64_t next = index < spans_.size() ? spans_[index].extent.start : UINT64_MAX;
    if (next > extent.start) {
      const Extent gap = Extent::between(index == 0 ? 0 : spans_[index - 1].extent.end(), next);
      const Extent part = gap.within({round_down(extent.start, unit), unit});
      status = add_span(index, {part, os::quiet_range(part.length).start}, 0);
      has_added = true;
    } else {
      extent = extent.from(spans_[index].extent.end());
    }
  }
  if (has_added) tidy();
  return status;
}

void WorkingCopy::drop_clean_spans() {
  for (Span& span : spans_) {
    if (span.users != 0 || has_private_pages(span)) continue;
    os::unmap(span.range());
    span.extent.length = 0;
  }
  tidy();
}

void WorkingCopy::leave_parent() {
  best_effort(set_guard_open(false));  // A fork cannot fail in the child.
  if (shared_) return shared_->leave_parent();
  for (Span& span : spans_) {
    if (span.traits.skips_children) {
      if (address_map::reserve(1).is_ok()) address_map::set({span.range()});
      span.extent.length = 0;
      continue;
    }
    span.traits.is_withheld = true;
    span.traits.lock = os::Lock::none;                             // A child inherits no locks.
    best_effort(os::protect(span.range(), span.traits.rights()));  // A store reaches no file.
  }
  tidy();
}

Status WorkingCopy::start_afresh() {
  holes_.clear();
  for (Span& span : spans_) span.traits.is_withheld = false;
  const Status status = show_file({0, UINT64_MAX});
  drop_clean_spans();
  return status;
}

Status WorkingCopy::copy_private_pages(const SharedCopy& shared, std::uint64_t room) {
  return with_access({0, room}, PROT_READ, [&] {
    return for_each_private(whole_pages({0, room}), [&](Extent run) {
      run = run.within({0, room});
      return shared.write(run.start, {spans_in(run)[0].at(run.start), run.length});
    });
  });
}

Status WorkingCopy::become_shared(Owned<SharedCopy> shared) {
  shared_ = std::move(shared);
  Status result;
  for (const Span& span : spans_) {
    // The next page scan must see what was stored while they were private, parked ones too.
    if (!shared_->stored().add(span.extent).is_ok()) result = out_of_memory;
    if (span.users == 0) {
      os::unmap(span.range());
    } else if (const Status status = shared_->map(span); !status.is_ok()) {
      result = status;
    }
  }
  spans_.clear();
  blank_.clear();
  tidy();
  return result;
}

// Gives the spans that do not allow `protection` their own rights, and `added`.
Status WorkingCopy::force_access(Extent extent, int protection, int added) {
  for (const Span& span : spans_in(extent)) {
    const Traits& traits = span.traits;
    if ((traits.sure_rights() & protection) == protection) continue;
    const int own_key = added != 0 ? 0 : traits.key;
    TRY(os::protect(span.range(), traits.rights() | added,
                    traits.key == 0 ? os::same_key : own_key));
  }
  return Status::ok();
}

std::span<const Span> WorkingCopy::spans_in(Extent extent) const {
  if (shared_) return {&shared_->window(), shared_->window().extent.overlaps(extent) ? 1U : 0U};
  const Span* first = spans_.begin() + first_after(extent.start);
  const Span* last = first;
  while (last != spans_.end() && last->extent.overlaps(extent)) ++last;
  return {first, last};
}

Status WorkingCopy::for_each_changed(Extent extent, FunctionRef<Status(Extent)> visit) const {
  for (const Extent hole : holes_.runs_in(extent)) TRY(visit(hole.within(extent)));
  return for_each_private(extent, visit);
}

Status WorkingCopy::for_each_private(Extent extent, FunctionRef<Status(Extent)> visit) const {
  if (shared_) return shared_->for_each_data(extent, visit);
  for (const Span& span : spans_in(extent)) {
    TRY(page_watcher->for_each_private(span.range_of(extent),
                                       [&](Extent run) { return visit(span.extent_of(run)); }));
  }
  return Status::ok();
}

bool WorkingCopy::is_last_mapping(const track::View& view) const {
  return std::ranges::all_of(all_spans(), [&](const Span& span) {
    return span.users == 0 || (span.users == 1 && span.range().within(view.range) == span.range());
  });
}

// The first span that ends after `offset`.
std::size_t WorkingCopy::first_after(std::uint64_t offset) const {
  const auto is_before = [&](const Span& span) { return span.extent.end() <= offset; };
  return std::ranges::partition_point(spans_, is_before) - spans_.begin();
}

// Makes each span lie wholly inside the extent, or wholly outside.
Status WorkingCopy::split_round(Extent extent) {
  for (const std::uint64_t edge : {extent.start, extent.end()}) {
    const std::size_t index = first_after(edge);
    if (index == spans_.size() || spans_[index].extent.start >= edge) continue;
    const Span whole = spans_[index];
    TRY(spans_.insert(index + 1, whole.part(whole.extent.from(edge))));
    spans_[index].extent.length = edge - whole.extent.start;
  }
  return Status::ok();
}

// Drops empty spans, joins those that can be, and takes stock.
void WorkingCopy::tidy() {
  std::size_t count = 0;
  parked_count_ = 0;
  allowed_ = PROT_READ | PROT_WRITE;
  for (const Span& span : spans_) {
    if (span.extent.empty() || (count != 0 && spans_[count - 1].absorb(span))) continue;
    spans_[count++] = span;
    parked_count_ += span.users == 0 ? 1 : 0;
    allowed_ &= span.traits.sure_rights();
  }
  while (spans_.size() > count) spans_.pop();
}

}  // namespace snapshot::copy
