#include "track/address_map.h"

#include <algorithm>
#include <array>

#include "abi/abi.h"
#include "arch/arch.h"
#include "base/heap.h"
#include "os/mutex.h"

std::uint8_t __snapshot_granules[snapshot::abi::granule_count];

std::uint8_t __snapshot_overlaid;

namespace snapshot::track::address_map {

std::atomic<std::uint64_t> version = 2;

namespace {

// Readers may see these half changed, and then read again. Each store releases and each load
// acquires, so a reader that sees any part of a change then sees that the version has moved.
struct Entry {
  std::atomic<std::uint64_t> start;
  std::atomic<std::uint64_t> length;
  std::atomic<std::uint64_t> offset;
  std::atomic<Tracker*> tracker;

  [[nodiscard]] View load() const { return {{start, length}, offset, tracker}; }
  void store(const View& view) {
    start.store(view.range.start, std::memory_order_release);
    length.store(view.range.length, std::memory_order_release);
    offset.store(view.offset, std::memory_order_release);
    tracker.store(view.tracker, std::memory_order_release);
  }
};

// In order of address. An array that is outgrown is never freed, since a reader may be in it.
std::atomic<Entry*> entries = nullptr;
std::atomic<std::size_t> size = 0;
std::size_t capacity = 0;

// The first entry that ends after `address`.
std::size_t search(const Entry* list, std::size_t count, std::uint64_t address) {
  const auto is_before = [&](const Entry& entry) { return entry.start + entry.length <= address; };
  return std::partition_point(list, list + count, is_before) - list;
}

View find_unguarded(std::uint64_t address) {
  const std::size_t count = size;  // Before the array, which is replaced before the size grows.
  const Entry* list = entries;
  const std::size_t index = search(list, count, address);
  if (index < count && list[index].start <= address) return list[index].load();
  return {Extent::between(index == 0 ? 0 : list[index - 1].load().range.end(),
                          index == count ? UINT64_MAX : list[index].start.load())};
}

// Puts `views` in place of the entries from `first` up to `last`.
void splice(std::size_t first, std::size_t last, std::span<const View> views) {
  Entry* list = entries;
  const std::size_t moved = size - last;
  const std::size_t to = first + views.size();
  for (std::size_t step = 0; step < moved && to != last; ++step) {
    const std::size_t index = to < last ? step : moved - 1 - step;
    list[to + index].store(list[last + index].load());
  }
  for (const View& view : views) list[first++].store(view);
  size = to + moved;
}

constexpr std::uint64_t granule_size = std::uint64_t{1} << abi::granule_shift;

// Where there are more granules than the table has bytes, several share one.
bool is_granule_used(std::uint64_t start) {
  constexpr std::uint64_t period = granule_size * abi::granule_count;
  for (std::uint64_t at = start % period; at <= std::max(start, arch::last_address); at += period) {
    if (overlaps(Extent::between(std::max(at, 1UL) - 1, at + granule_size + 1))) return true;
  }
  return false;
}

// The stores are relaxed. A thread needs the mapping's address to store there, and that reaches it
// by the program's own synchronization, after this.
void update_granules(Extent range) {
  for (const Extent part :
       Pieces(Extent::between(range.start - 1, range.end() + 1), granule_size)) {
    const std::uint64_t start = round_down(part.start, granule_size);
    const bool is_used = is_granule_used(start);
    __atomic_store_n(&__snapshot_granules[abi::granule_of(start)], is_used, __ATOMIC_RELAXED);
  }
}

}  // namespace

[[gnu::flatten]] View find(std::uint64_t address) {
  for (;; os::yield()) {
    const std::uint64_t before = version;
    const View view = find_unguarded(address);
    if (before % 2 == 0 && version == before) [[likely]] {
      return view;
    }
  }
}

bool overlaps(Extent range) {
  const View view = find(range.start);
  return view.tracker != nullptr || view.range.end() < range.end();
}

Status reserve(std::size_t count) {
  const std::size_t needed = size + (2 * count);
  if (needed <= capacity) return Status::ok();
  const std::size_t grown = std::max(2 * needed, block_size / sizeof(Entry));
  auto* list = static_cast<Entry*>(reallocate(nullptr, 0, grown * sizeof(Entry)));
  if (list == nullptr) return out_of_memory;
  for (std::size_t index = 0; index < size; ++index) list[index].store(entries[index].load());
  entries = list;
  capacity = grown;
  return Status::ok();
}

void set(View view) {
  const Entry* list = entries;
  const Extent range = view.range;
  // The entries that overlap or touch the range give way to what is left of them, and the view.
  const std::size_t first = search(list, size, range.start - 1);
  std::size_t last = first;
  while (last < size && list[last].start <= range.end()) ++last;

  std::array<View, 3> views;
  std::size_t count = 0;
  const auto add = [&](const View& next) {
    if (next.tracker == nullptr || next.range.empty()) return;
    View* previous = count == 0 ? nullptr : &views[count - 1];
    if (previous != nullptr && previous->tracker == next.tracker &&
        previous->range.end() == next.range.start && previous->in_file().end() == next.offset) {
      previous->range.length += next.range.length;
    } else {
      views[count++] = next;
    }
  };
  if (first != last) add(list[first].load().within({0, range.start}));
  add(view);
  if (first != last) add(list[last - 1].load().within(Extent::between(range.end(), UINT64_MAX)));

  ++version;
  splice(first, last, std::span(views).first(count));
  ++version;
  update_granules(range);
}

}  // namespace snapshot::track::address_map
