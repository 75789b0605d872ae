#include "track/exchange.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "arch/arch.h"
#include "base/vector.h"
#include "log/format.h"
#include "os/memory.h"
#include "os/presence.h"

namespace snapshot::track {
namespace {

constexpr std::uint32_t several = UINT32_MAX;                // As a folder.
constexpr std::uint32_t is_unready = os::Company::last + 1;  // Added to an owner.
constexpr std::uint64_t ring_size = arch::MarkRing::size;
constexpr std::uint64_t used_size = line_size + sizeof(arch::MarkRing);

// Visits the marks on a sheet, and gives the ring's ends as it found them. If the sheet's thread
// folds the ring meanwhile, some of them may be wrong.
template <class Visitor>  // void(Extent)
Extent for_each_mark(const Sheet& sheet, Visitor visit) {
  // The announcement first: by the time that it is withdrawn, the mark is in the ring.
  if (const std::uint64_t announced = sheet.announced) visit(log::Target::decode(announced - 1));
  const std::uint64_t tail = sheet.ring.tail;
  const Extent ends = {tail, std::min(sheet.ring.head - tail, ring_size)};
  for (std::uint64_t at = 0; at != ends.length; ++at) visit(sheet.ring[tail + at]);
  arch::order_loads();  // If one was overwritten, the caller must go on to see the fold.
  return ends;
}

bool is_blank(const Sheet& sheet) {
  return sheet.announced == 0 && sheet.is_ring_empty() && !sheet.may_lack_marks();
}

}  // namespace

Status Exchange::map(const os::File& file, std::uint64_t offset) {
  Extent range = os::quiet_range(Commons::sheets_size);
  TRY(os::map(range, PROT_READ | PROT_WRITE, MAP_SHARED, file.fd(), offset));
  // These only save work: reading ahead would fill the cache with the gaps between the sheets.
  best_effort(os::advise(range, MADV_RANDOM));
  best_effort(os::advise(range, MADV_DONTDUMP));
  file_ = &file;
  offset_ = offset;
  sheets_ = range;
  return Status::ok();
}

void Exchange::open(std::uint32_t self) {
  self_ = self;
  is_open_ = true;
}

void Exchange::close() {
  is_open_ = false;
  self_ = 0;
  os::unmap(std::exchange(sheets_, {}));
}

Sheet& Exchange::sheet_at(std::uint32_t place) const {
  return *reinterpret_cast<Sheet*>(pointer_to(sheets_.start + (place * Sheet::size)));
}

template <class Visitor>
void Exchange::for_each_sheet(Visitor visit) const {
  arch::order_loads();  // The caller may have seen stores, whose marks it now looks for.
  const std::uint32_t count = std::min(commons_.sheets_used.load(), Commons::most_sheets);
  for (std::uint32_t place = 0; place != count; ++place) {
    const std::uint32_t owner = commons_.owners[place];
    if (owner != 0 && owner < is_unready) visit(sheet_at(place), owner);
  }
}

bool Exchange::publish(Sheet& sheet) {
  if (self_ == 0) return false;
  auto* owner = std::ranges::find_if(commons_.owners, [&](std::atomic<std::uint32_t>& other) {
    std::uint32_t none = 0;
    return other == 0 && other.compare_exchange_strong(none, self_ + is_unready);
  });
  if (owner == commons_.owners.end()) return false;
  const auto place = static_cast<std::uint32_t>(owner - commons_.owners.begin());
  const std::uint64_t offset = offset_ + (place * Sheet::size);
  Extent range = {address_of(&sheet), Sheet::size};
  // Writing all of it sets its blocks aside, so that no mark meets a full disk.
  if (!file_->write(offset, bytes_of(sheet).first(used_size)).is_ok() ||
      !os::map(range, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file_->fd(), offset)
           .is_ok()) {
    *owner = 0;
    return false;
  }
  // A child that nobody has noticed must fault, and not write its parent's ring.
  best_effort(os::advise(range, MADV_DONTFORK));
  best_effort(os::advise(range, MADV_RANDOM));
  for (std::uint32_t used = commons_.sheets_used; used <= place;) {
    commons_.sheets_used.compare_exchange_weak(used, place + 1);
  }
  *owner = self_.load();
  return true;
}

// The marks stay behind, for whoever retires the sheet. Loans outlast the file.
bool Exchange::withdraw(Sheet& sheet) {
  const std::uint64_t loans = sheet.state() & ~Sheet::doubt_bits;
  const int thread = sheet.thread;
  if (!os::renew({address_of(&sheet), Sheet::size}).is_ok()) return false;
  sheet.doubts_ += loans;
  sheet.thread = thread;
  return true;
}

void Exchange::note(Extent mark) {
  const std::uint64_t first = mark.start / block_size;
  const std::uint64_t count =
      (mark.start % block_size + std::min(mark.length, Commons::filter_span) + block_size - 1) /
      block_size;
  for (const Extent part : Pieces({first, count}, 64)) {
    commons_.filter[part.start / 64 % commons_.filter.size()] |=
        bit_run(part.start % 64, part.length);
  }
}

std::uint64_t Exchange::end_notes(Keeper keeper) {
  const std::uint32_t self = keeper == Keeper::this_process && self_ != 0 ? self_.load() : several;
  std::uint32_t folder = 0;
  if (!commons_.folder.compare_exchange_strong(folder, self) && folder != self) {
    commons_.folder = several;
  }
  return commons_.harvests;
}

bool Exchange::is_quiet() const {
  bool is_quiet = true;
  for_each_sheet([&](const Sheet& sheet, std::uint32_t owner) {
    is_quiet = is_quiet && (owner == self_ || is_blank(sheet));
  });
  // After the sheets, since a fold adds to the filter before it empties its ring.
  return is_quiet && commons_.folder == 0 && !commons_.has_doubt;
}

Status Exchange::collect(DirtySet& marks, ExtentSet& blocks, std::uint64_t length,
                         bool& has_doubt) {
  Status status;
  for_each_sheet([&](Sheet& sheet, std::uint32_t owner) {
    if (owner == self_ || is_blank(sheet) || !status.is_ok()) return;
    const Extent ends = for_each_mark(sheet, [&](Extent mark) {
      mark = mark.within({0, length});
      if (status.is_ok() && !mark.empty()) status = marks.add(mark);
    });
    // If its thread has folded the ring meanwhile, the filter has these marks.
    std::uint64_t tail = ends.start;
    if (status.is_ok()) sheet.ring.tail.compare_exchange_strong(tail, ends.end());
    has_doubt |= sheet.take_doubts() != 0;
  });
  has_doubt |= commons_.has_doubt && commons_.has_doubt.exchange(false);
  TRY(status);
  // What only this process has folded is still in its lists. The bits stay, since another process
  // may be adding to them.
  std::uint32_t folder = commons_.folder;
  if (folder == 0 || (folder == self_ && commons_.folder.compare_exchange_strong(folder, 0))) {
    return Status::ok();
  }
  status = harvest(blocks, length);
  has_doubt |= !status.is_ok();
  return status;
}

Status Exchange::harvest(ExtentSet& blocks, std::uint64_t length) {
  ++commons_.harvests;
  commons_.folder = 0;
  ExtentSet first_span;
  Status status;
  for (std::uint64_t index = 0; index != commons_.filter.size(); ++index) {
    if (commons_.filter[index] == 0) continue;
    for_each_run(commons_.filter[index].exchange(0), [&](Extent run) {
      const Extent bytes = {((index * 64) + run.start) * block_size, run.length * block_size};
      if (status.is_ok()) status = first_span.add(bytes);
    });
  }
  TRY(status);
  for (const Extent span : Pieces({0, round_up(length, block_size)}, Commons::filter_span)) {
    for (const Extent run : first_span.runs()) {
      TRY(blocks.add(span.within({span.start + run.start, run.length})));
    }
  }
  return Status::ok();
}

bool Exchange::has_changes_besides(std::uint32_t process, int thread,
                                   FunctionRef<bool(Extent)> is_change) const {
  bool has_changes = false;
  std::uint32_t excused = 0;  // A thread that has ended in order has folded nothing in its name.
  for_each_sheet([&](const Sheet& sheet, std::uint32_t owner) {
    if (owner == process && sheet.thread == thread) excused = process;
    if (has_changes || (owner == process && sheet.thread == thread)) return;
    has_changes = sheet.may_lack_marks();
    for_each_mark(sheet, [&](Extent mark) { has_changes = has_changes || is_change(mark); });
  });
  const std::uint32_t folder = commons_.folder;
  return has_changes || (folder != 0 && folder != excused) || commons_.has_doubt;
}

Status Exchange::copy_marks(std::uint32_t process, int thread, DirtySet& marks,
                            std::uint64_t length) const {
  Status status;
  for_each_sheet([&](const Sheet& sheet, std::uint32_t owner) {
    if (owner != process || sheet.thread != thread) return;
    for_each_mark(sheet, [&](Extent mark) {
      mark = mark.within({0, length});
      if (status.is_ok() && !mark.empty()) status = marks.add(mark);
    });
  });
  return status;
}

void Exchange::drop_marks(std::uint32_t process, int thread) {
  for_each_sheet([&](Sheet& sheet, std::uint32_t owner) {
    if (owner != process || sheet.thread != thread) return;
    sheet.ring.tail = sheet.ring.head.load();
    sheet.announced = sheet.doubts_ = 0;
    commons_.folder.compare_exchange_strong(owner, 0);
  });
}

bool Exchange::keep_marks(std::uint32_t process, FunctionRef<bool(Extent)> is_change) {
  bool has_changes = commons_.folder == process;
  for_each_sheet([&](const Sheet& sheet, std::uint32_t owner) {
    if (owner != process) return;
    for_each_mark(sheet, [&](Extent mark) {
      has_changes = has_changes || is_change(mark);
      if (has_changes) note(mark);
    });
    if (sheet.may_lack_marks()) has_changes = commons_.has_doubt = true;
  });
  if (has_changes) end_notes(Keeper::nobody);
  return has_changes;
}

void Exchange::free_sheets(std::uint32_t process) {
  for (std::atomic<std::uint32_t>& owner : commons_.owners) {
    if (owner % is_unready == process) owner = 0;
  }
}

}  // namespace snapshot::track
