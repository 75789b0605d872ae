#include "reader/view.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <utility>

#include "arch/arch.h"
#include "log/search.h"
#include "os/memory.h"

namespace snapshot::reader {
namespace {

// Pages that the file has got meanwhile stay private until the view is made anew.
constexpr std::uint64_t private_allowance = 64 * mib;
// Fewer records than this are written page by page, since to change the rights of a whole large
// mapping takes long.
constexpr std::uint64_t few_records = 2 * kib;
constexpr std::uint64_t smallest_blank = 256 * kib;

constexpr int writable = PROT_READ | PROT_WRITE;

Status map_blank(Extent& range, int protection, int flags) {
  return os::map(range, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
}

}  // namespace

View::~View() { os::unmap(range_); }

Status View::open(const char* path) {
  os::Patience patience(Reading::usual_patience);
  TRY(reading_.open(path));
  return reading_.pin(log::PinKind::view, patience, [&] {
    TRY(map());
    TRY(take(reading_.floor(), reading_.at()));
    most_private_pages_ = (2 * private_pages_.size()) + (private_allowance / page_size());
    return Status::ok();
  });
}

// Only what the file is sure to keep is mapped from it. The rest may be cut off, and a cut takes
// private pages with it.
Status View::map() {
  std::uint64_t length = 0;
  TRY(reading_.file().length(length));
  os::unmap(std::exchange(range_, {}));
  private_pages_.clear();
  const std::uint64_t wanted = reading_.length();
  Extent range = os::quiet_range(round_up(wanted + (wanted / 2) + mib, page_size()));
  if (wish_ != 0) range.start = wish_;
  TRY(map_blank(range, PROT_READ, 0));
  range_ = range;
  range.length = round_up(std::min({length, reading_.floor().length, wanted}), page_size());
  if (range.empty()) return Status::ok();
  return os::map(range, PROT_READ, MAP_PRIVATE | MAP_NORESERVE | MAP_FIXED, reading_.file().fd(),
                 0);
}

Status View::refresh(bool& needs_new_view) {
  TRY(check());
  if (!reading_.has_log()) {
    needs_new_view = reading_.may_have_run();
    return Status::ok();
  }
  log::Place to;
  TRY(reading_.steadily([&] { return reading_.trail().advance(to = reading_.at()); }));
  if (to.commit <= number()) return Status::ok();
  needs_new_view = to.length > range_.length || private_pages_.size() > most_private_pages_;
  if (needs_new_view) return Status::ok();

  const log::Place from = reading_.at();
  is_torn_ = true;
  TRY(take(from, to));
  reading_.go_to(to);
  TRY(reading_.move_pin(log::PinKind::view));
  TRY(reading_.look());
  is_torn_ = from.commit < reading_.header().lowest_pin;
  return is_torn_ ? broken_pin : Status::ok();
}

Status View::take(const log::Place& from, const log::Place& to) {
  if (from.commit == to.commit) return Status::ok();
  is_writable_ = to.position - from.position > few_records;
  if (is_writable_) TRY(os::protect(range_, writable));
  const Status status = reading_.for_each_record(from, to, [&](const log::Record& record) {
    TRY(record.for_each_hole([&](Extent hole) { return clear(hole); }));
    return record.for_each_entry([&](std::uint64_t offset, Bytes bytes) {
      return write({offset, bytes.size()}, bytes.data());
    });
  });
  if (std::exchange(is_writable_, false)) TRY(os::protect(range_, PROT_READ));
  return status;
}

// What lies past the range was cut off again by a later commit.
Status View::write(Extent extent, const std::byte* bytes) {
  if (extent.start >= range_.length) return Status::ok();
  if (private_pages_.find_or_add(extent.start / page_size()) == nullptr) return out_of_memory;
  const Extent place = {range_.start + extent.start, extent.length};
  if (!is_writable_) TRY(os::protect(whole_pages(place), writable));
  arch::copy_unseen(pointer_to(place.start), bytes, place.length);
  return is_writable_ ? Status::ok() : os::protect(whole_pages(place), PROT_READ);
}

Status View::clear(Extent hole) {
  static constexpr std::array<std::byte, block_size> zeros{};
  const bool is_large = hole.length >= smallest_blank;
  hole = hole.within({0, range_.length});
  const Extent pages =
      Extent::between(round_up(hole.start, page_size()), round_down(hole.end(), page_size()));
  if (is_large && !pages.empty()) {
    Extent range = {range_.start + pages.start, pages.length};
    TRY(map_blank(range, is_writable_ ? writable : PROT_READ, MAP_FIXED));
    most_private_pages_ -=
        std::min<std::size_t>(most_private_pages_, 4);  // Mappings are scarce too.
  }
  const Extent before =
      is_large && !pages.empty() ? Extent::between(hole.start, pages.start) : hole;
  for (const Extent edge : {before, before == hole ? Extent{} : hole.from(pages.end())}) {
    for (const Extent part : Pieces(edge, block_size)) TRY(write(part, zeros.data()));
  }
  return Status::ok();
}

}  // namespace snapshot::reader
