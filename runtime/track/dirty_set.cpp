#include "track/dirty_set.h"

namespace snapshot::track {

Status DirtySet::add(const arch::MarkRing& ring, std::uint64_t first, std::uint64_t end) {
  constexpr std::size_t blocks_in_cache = 1024;
  for (std::uint64_t at = first; at != end;) {
    if (blocks_.size() > blocks_in_cache) prefetch(ring, at, end);
    // Marks that follow on from each other are quicker to add as one, and so are those of one line.
    Extent run = ring[at++];
    while (at != end && ring[at].start == run.end()) run.length += ring[at++].length;
    if (run.first(line_size) != run) {
      TRY(add_long(run));
      continue;
    }
    const std::uint64_t line = run.start / line_size;
    std::uint64_t bytes = bit_run(run.start % line_size, run.length);
    for (; at != end; ++at) {
      run = ring[at];
      if (run.start / line_size != line || run.first(line_size) != run) break;
      bytes |= bit_run(run.start % line_size, run.length);
    }
    TRY(add_to_line(line, bytes));
  }
  return Status::ok();
}

// A scattered mark misses the cache three times over, so each step is taken for a later mark.
[[gnu::always_inline]] inline void DirtySet::prefetch(const arch::MarkRing& ring, std::uint64_t at,
                                                      std::uint64_t end) const {
  constexpr std::uint64_t lead = 8;
  if (end - at <= 3 * lead) return;
  blocks_.prefetch_bucket(ring[at + (3 * lead)].start / block_size);
  blocks_.prefetch_entry(ring[at + (2 * lead)].start / block_size);
  const std::uint64_t line = ring[at + lead].start / line_size;
  const Block block = blocks_.get(line / lines_in_block);
  if (block.has_table()) __builtin_prefetch(&tables_[block.bytes][line % lines_in_block]);
}

Status DirtySet::add_long(Extent extent) {
  const Extent lines =
      Extent::between(round_up(extent.start, line_size) / line_size, extent.end() / line_size);
  const Extent head = Extent::between(extent.start, lines.start * line_size);
  const Extent tail = extent.from(lines.end() * line_size);
  if (!head.empty()) TRY(add(head));
  for (const Extent part : Pieces(lines, lines_in_block)) {
    Block* block = blocks_.find_or_add(part.start / lines_in_block);
    if (block == nullptr) return out_of_memory;
    add_whole(*block, bit_run(part.start % lines_in_block, part.length));
  }
  return tail.empty() ? Status::ok() : add(tail);
}

void DirtySet::add_whole(Block& block, std::uint64_t lines) {
  const bool had_table = block.has_table();
  block.whole |= lines;
  block.partial &= ~lines;
  if (!had_table || block.has_table()) return;
  const std::uint64_t index = block.bytes;
  if (block.partial != 0) block.bytes = tables_[index][std::countr_zero(block.partial)];
  tables_[index][0] = std::exchange(free_table_, index + 1);
}

[[gnu::noinline]] Status DirtySet::give_table(Block& block) {
  std::uint64_t index = tables_.size();
  if (free_table_ == 0) {
    TRY(tables_.resize(index + 1));
  } else {
    index = free_table_ - 1;
    free_table_ = tables_[index][0];
  }
  tables_[index][std::countr_zero(block.partial)] = std::exchange(block.bytes, index);
  return Status::ok();
}

std::uint64_t DirtySet::bytes_in(const Block& block, unsigned line) const {
  if ((block.partial & bit_run(line, 1)) != 0) return partial_bytes(block, line);
  return (block.whole & bit_run(line, 1)) != 0 ? all : 0;
}

Extent DirtySet::span_if_dense(const Block& block) const {
  constexpr std::uint64_t fewest_runs = 16;
  std::uint64_t runs = 0;
  for (std::uint64_t rest = block.partial; rest != 0; rest &= rest - 1) {
    const std::uint64_t bytes = partial_bytes(block, std::countr_zero(rest));
    runs += std::popcount(bytes & ~(bytes << 1));
  }
  const unsigned first = std::countr_zero(block.whole | block.partial);
  const unsigned last = std::bit_width(block.whole | block.partial) - 1;
  if (runs < fewest_runs || runs <= last - first) return {};
  return Extent::between((first * line_size) + std::countr_zero(bytes_in(block, first)),
                         (last * line_size) + std::bit_width(bytes_in(block, last)));
}

Status DirtySet::add_difference(const DirtySet& from, const DirtySet& except) {
  for (const auto& [index, block, next] : from.blocks_) {
    const Block excepted = except.blocks_.get(index);
    const std::uint64_t whole = block.whole & ~(excepted.whole | excepted.partial);
    if (whole != 0) {
      Block* own = blocks_.find_or_add(index);
      if (own == nullptr) return out_of_memory;
      add_whole(*own, whole);
    }
    for (std::uint64_t rest = (block.whole | block.partial) & ~whole; rest != 0; rest &= rest - 1) {
      const unsigned line = std::countr_zero(rest);
      const std::uint64_t bytes = from.bytes_in(block, line) & ~except.bytes_in(excepted, line);
      if (bytes != 0) TRY(add_to_line((index * lines_in_block) + line, bytes));
    }
  }
  return Status::ok();
}

Status DirtySet::take(DirtySet& other) {
  if (empty()) swap(other);
  TRY(add_difference(other, {}));
  other.clear();
  return Status::ok();
}

}  // namespace snapshot::track
