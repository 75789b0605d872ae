// What calls on descriptors do to a region.

#include <algorithm>
#include <array>
#include <cerrno>

#include "arch/arch.h"
#include "os/memory.h"
#include "region/region.h"
#include "track/marks.h"

namespace snapshot::region {
namespace {

// A smaller hole is cleared page by page, so that many of them do not use up the kernel's mappings.
constexpr std::uint64_t smallest_blank = mib;

}  // namespace

Status Region::resize(std::uint64_t length) {
  TRY(begin_change());
  taint_mutexes();  // No mark will show this change.
  return set_length(length);
}

Status Region::read(Extent extent, std::byte* to) {
  if (is_shared()) return copy_.shared()->read(extent.start, {to, extent.length});
  const auto place_of = [&](Extent part) {
    return MutableBytes(to + (part.start - extent.start), part.length);
  };
  const auto read_file = [&](Extent gap) {
    for (const Extent hole : copy_.holes().runs_in(gap)) {
      std::ranges::fill(place_of(hole.within(gap)), std::byte{0});
    }
    return copy_.holes().for_each_gap(gap, [&](Extent part) {
      Bytes unused;  // An engine that is behind reads into the buffer.
      return engine_ && engine_->is_behind() ? engine_->read(part.start, place_of(part), unused)
                                             : storage_.file().read(part.start, place_of(part));
    });
  };
  return copy_.with_access(extent, PROT_READ, [&] {
    Extent rest = extent;
    for (const copy::Span& span : copy_.spans_in(extent)) {
      const Extent part = span.extent.within(extent);
      TRY(read_file(Extent::between(rest.start, part.start)));
      arch::copy_any(place_of(part).data(), span.at(part.start), part.length);
      rest = rest.from(part.end());
    }
    return read_file(rest);
  });
}

Status Region::write(Extent extent, const std::byte* from) {
  if (extent.empty()) return become_writer();
  if (extent.end() > log::longest_file) return Status::quiet(EFBIG);
  // On tmpfs the store takes a page of the file's, and with none left that would be SIGBUS.
  TRY(begin_change(is_in_memory_ ? extent : Extent{}));
  TRY(engine_->keep_file());
  TRY(copy_.cover(extent));
  if (extent.end() > length()) TRY(set_length(extent.end()));
  if (is_shared()) {
    const Status status = copy_.shared()->write(extent.start, {from, extent.length});
    track::mark_in_file(tracker_, extent);
    return status;
  }
  return copy_.with_access(extent, PROT_READ | PROT_WRITE, [&] {
    for (const copy::Span& span : copy_.spans_in(extent)) {
      const Extent part = span.extent.within(extent);
      arch::copy_any(span.at(part.start), from + (part.start - extent.start), part.length);
    }
    track::mark_in_file(tracker_, extent);
    return Status::ok();
  });
}

Status Region::zero(Extent extent) {
  TRY(begin_change());
  taint_mutexes();
  return clear(extent);
}

Status Region::allocate(Extent extent) {
  TRY(engine_->data().allocate(extent));
  return is_shared() ? copy_.shared()->reserve(extent) : Status::ok();
}

Status Region::for_each_data(Extent extent, FunctionRef<Status(Extent)> visit) {
  extent = extent.within({0, length()});
  if (is_shared()) return copy_.shared()->for_each_data(extent, visit);
  // Most callers want only the first run, so this looks at little to begin with.
  for (std::uint64_t size = 64 * page_size(); !extent.empty(); size *= 2) {
    const Extent window = extent.within({round_down(extent.start, page_size()), size});
    ExtentSet data;
    TRY(copy_.holes().for_each_gap(window, [&](Extent part) {
      return for_each_committed_data(part, [&](Extent run) { return data.add(run); });
    }));
    ExtentSet stored;
    TRY(copy_.with_access(window, PROT_READ, [&] {
      return data.for_each_gap(window, [&](Extent hole) {
        return copy_.for_each_nonzero(hole, [&](Extent page, Bytes) { return stored.add(page); });
      });
    }));
    for (const Extent run : stored.runs()) TRY(data.add(run.within(window)));
    for (const Extent run : data.runs()) TRY(visit(run));
    extent = extent.from(window.end());
  }
  return Status::ok();
}

Status Region::copy_into_memory(Extent pages, bool is_new) {
  // A disk's pages are in the page cache, and those that had to be counted would soon be dropped.
  if (is_inherited() || is_shared() || engine_->kind() != log::EngineKind::pmem ||
      committer_->spare_pages().is_counting()) {
    return Status::ok();
  }
  pages = pages.within(whole_pages({0, length()}));
  for (const copy::Span& span : copy_.spans_in(pages)) {
    if ((span.traits.protection & PROT_WRITE) == 0) continue;
    const Extent range = span.range_of(pages);
    TRY(copy_.with_access(span.extent, PROT_READ | PROT_WRITE,
                          [&] { return os::advise(range, MADV_POPULATE_WRITE); }));
    if (is_new && span.traits.lock == os::Lock::none)
      TRY(committer_->finder().note_unwritten(range));
  }
  return Status::ok();
}

Status Region::for_each_committed_data(Extent extent, FunctionRef<Status(Extent)> visit) {
  return engine_ ? engine_->for_each_data(extent, visit)
                 : storage_.file().for_each_data(extent, visit);
}

Status Region::return_to_last_commit(const Spared* spared) {
  TRY(committer_->rollback(spared));
  return return_to_committed_length();
}

Status Region::return_to_committed_length() {
  const std::uint64_t committed = engine_->committed_length();
  if (committed < length()) return set_length(committed);
  note_length(committed);  // What was cut off is still there.
  return Status::ok();
}

// A write by a system call moves the file's time at once.
Status Region::begin_change(Extent to_reserve) {
  TRY(become_writer());
  TRY(engine_->wake());  // Or the new time would cost the file its timeline.
  bury_holders();
  if (is_shared()) TRY(engine_->health());  // It may not have caught up.
  os::FileTimes& times = engine_->data().times();
  times.release();
  times.before_change();
  if (!to_reserve.empty()) TRY(engine_->data().reserve_for_stores(to_reserve));
  times.after_change();
  return Status::ok();
}

// Bytes past the end read as zeros: the rest of the last page, and all that the file grows by. The
// file is not made shorter until the commit, so growth before that finds old bytes to clear.
Status Region::set_length(std::uint64_t length) {
  TRY(check_length());  // Or this could cut off what an outsider has added.
  const std::uint64_t old_length = copy_.length();
  const std::uint64_t end = round_up(length, page_size());
  if (length < old_length) {
    TRY(write_zeros(Extent::between(length, end)));
    TRY(engine_->resize(length));
    is_too_large_ = false;
    if (is_shared()) TRY(fit_copy());
  } else if (length > old_length) {
    const std::uint64_t real_end = round_up(engine_->real_length(), page_size());
    TRY(copy_.drop_blank_pages(Extent::between(real_end, end)));
    TRY(engine_->resize(length));
    tracker_.set_old_bytes(engine_->mapped_file());
    Status status = is_shared() ? fit_copy() : copy_.show_stand_ins(Extent::between(real_end, end));
    if (status.is_ok()) status = clear(Extent::between(old_length, std::min(real_end, end)));
    if (!status.is_ok()) best_effort(engine_->resize(old_length));  // The first failure counts.
    TRY(status);
  }
  note_length(length);
  return Status::ok();
}

void Region::note_length(std::uint64_t length) {
  copy_.set_length(length);
  board_.length = length;
}

Status Region::clear(Extent extent) {
  const std::uint64_t page = page_size();
  const std::uint64_t end =
      extent.end() >= length() ? round_up(extent.end(), page) : round_down(extent.end(), page);
  const Extent hole = Extent::between(round_up(extent.start, page), end);
  if (hole.empty()) return write_zeros(extent);
  TRY(write_zeros(Extent::between(extent.start, hole.start)));
  TRY(write_zeros(extent.from(hole.end())));
  TRY(engine_->data().plan_hole(hole));
  TRY(committer_->finder().note_own_hole());
  if (hole.length >= smallest_blank || is_shared()) return copy_.make_blank(hole);
  TRY(write_zeros(hole));
  return copy_.holes().add(hole);
}

// Only what the file holds, and private pages, can be other than zero.
Status Region::write_zeros(Extent extent) {
  static constexpr std::array<std::byte, block_size> zeros{};
  if (extent.empty()) return Status::ok();
  const auto zero_pages = [&](Extent pages) {
    for (const copy::Span& span : copy_.spans_in(pages)) {
      for (const Extent part : Pieces(span.extent.within(pages).within(extent), block_size)) {
        if (all_zero({span.at(part.start), part.length})) continue;
        arch::copy_unseen(span.at(part.start), zeros.data(), part.length);
        track::mark_in_file(tracker_, part);
      }
    }
    return Status::ok();
  };
  const Extent committed = extent.within({0, engine_->committed_length()});
  TRY(for_each_committed_data(committed, [&](Extent data) { return copy_.cover(data); }));
  return copy_.with_access(extent, PROT_READ | PROT_WRITE, [&] {
    TRY(for_each_committed_data(committed, zero_pages));
    return copy_.for_each_private(whole_pages(extent), zero_pages);
  });
}

}  // namespace snapshot::region
