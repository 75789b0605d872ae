#include "track/dirty_set.h"

namespace snapshot::track {

Status DirtySet::add_long(Extent extent) {
  const Extent lines =
      Extent::between(round_up(extent.start, line_size) / line_size, extent.end() / line_size);
  const Extent head = Extent::between(extent.start, lines.start * line_size);
  const Extent tail = extent.from(lines.end() * line_size);
  if (!head.empty()) TRY(add(head));
  for (const Extent part : Pieces(lines, lines_in_page)) {
    TRY(add_to_page(part.start / lines_in_page, bit_run(part.start % lines_in_page, part.length)));
  }
  return tail.empty() ? Status::ok() : add(tail);
}

Status DirtySet::add_to_page(std::uint64_t page, std::uint64_t lines) {
  std::uint64_t* held = pages_.find_or_add(page);
  if (held == nullptr) return out_of_memory;
  *held |= lines;
  return Status::ok();
}

Status DirtySet::promote(std::uint64_t line) {
  TRY(add_to_page(line / lines_in_page, bit_run(line % lines_in_page, 1)));
  lines_.erase(line);
  return Status::ok();
}

Status DirtySet::add_difference(const DirtySet& from, const DirtySet& except) {
  Status status;
  from.for_each([&](Extent run) {
    for (const Extent part : Pieces(run, line_size)) {
      const std::uint64_t line = part.start / line_size;
      const std::uint64_t excepted = except.has_whole(line) ? whole : except.lines_.get(line);
      const std::uint64_t bytes = bit_run(part.start % line_size, part.length) & ~excepted;
      if (bytes != 0 && status.is_ok()) status = add_to_line(line, bytes);
    }
  });
  return status;
}

Status DirtySet::take(DirtySet& other) {
  if (empty()) swap(other);
  for (const auto& [page, lines, next] : other.pages_) TRY(add_to_page(page, lines));
  for (const auto& [line, bytes, next] : other.lines_) TRY(add_to_line(line, bytes));
  other.clear();
  return Status::ok();
}

}  // namespace snapshot::track
