// A set of a file's bytes. It takes a few words for each block that it touches, and an eighth of a
// block more for one in which several lines are only partly in the set.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "arch/mark.h"
#include "base/extent.h"
#include "base/hash_map.h"
#include "base/status.h"
#include "base/vector.h"

namespace snapshot::track {

class DirtySet {
 public:
  // A block is dense if it has many runs, and at least one for each line that they span. They then
  // cost a commit more than the bytes between them would, so `coarse` gives that span in their
  // place.
  enum class Runs : std::uint8_t { exact, coarse };

  [[nodiscard]] bool empty() const { return blocks_.empty(); }

  [[gnu::always_inline]] Status add(Extent extent) {
    if ((extent.start % line_size) + extent.length <= line_size) [[likely]] {
      return add_to_line(extent.start / line_size,
                         bit_run(extent.start % line_size, extent.length));
    }
    return add_long(extent);
  }

  // `bytes` has a bit for each byte of the line, and is not 0.
  [[gnu::always_inline]] Status add_to_line(std::uint64_t line, std::uint64_t bytes) {
    Block* block = blocks_.find_or_add(line / lines_in_block);
    if (block == nullptr) [[unlikely]] {
      return out_of_memory;
    }
    return add_to(*block, line % lines_in_block, bytes);
  }

  // Adds the ring's marks from `first` up to `end`.
  Status add(const arch::MarkRing& ring, std::uint64_t first, std::uint64_t end);
  // Adds the bytes of `from` that are not in `except`.
  Status add_difference(const DirtySet& from, const DirtySet& except);
  // Leaves `other` empty, unless it fails.
  Status take(DirtySet& other);

  // Visits runs that do not overlap, each within a block, in no order.
  template <class Visitor>  // void(Extent)
  void for_each(Visitor visit, Runs runs = Runs::exact) const {
    for (const auto& [index, block, next] : blocks_) {
      const std::uint64_t base = index * block_size;
      const auto visit_at = [&](std::uint64_t start, Extent run) {
        visit(Extent{start + run.start, run.length});
      };
      if (runs == Runs::coarse && block.has_table()) {
        if (const Extent span = span_if_dense(block); !span.empty()) {
          visit_at(base, span);
          continue;
        }
      }
      for (std::uint64_t rest = block.partial; rest != 0; rest &= rest - 1) {
        const unsigned line = std::countr_zero(rest);
        for_each_run(partial_bytes(block, line),
                     [&](Extent run) { visit_at(base + (line * line_size), run); });
      }
      for_each_run(block.whole, [&](Extent lines) {
        visit_at(base, {lines.start * line_size, lines.length * line_size});
      });
    }
  }

  void clear() {
    blocks_.clear();
    tables_.clear();
    free_table_ = 0;
  }

  void swap(DirtySet& other) noexcept {
    blocks_.swap(other.blocks_);
    tables_.swap(other.tables_);
    std::swap(free_table_, other.free_table_);
  }

 private:
  static constexpr std::uint64_t all = ~std::uint64_t{0};
  static constexpr std::uint64_t lines_in_block = block_size / line_size;

  // The bytes of each partial line of a block. What it has for the other lines means nothing.
  using Table = std::array<std::uint64_t, lines_in_block>;

  struct Block {
    std::uint64_t whole;    // A bit for each line that is wholly in the set.
    std::uint64_t partial;  // And for each that is partly in it.
    std::uint64_t bytes;    // Those of the one partial line, or for several the index of a table.

    [[nodiscard]] bool has_table() const { return (partial & (partial - 1)) != 0; }
  };

  [[gnu::always_inline]] Status add_to(Block& block, unsigned line, std::uint64_t bytes) {
    const std::uint64_t bit = bit_run(line, 1);
    if ((block.whole & bit) != 0) return Status::ok();
    if (!block.has_table() && (block.partial & ~bit) != 0) TRY(give_table(block));
    const std::uint64_t was_partial = (block.partial >> line) & 1;
    block.partial |= bit;
    std::uint64_t& held = block.has_table() ? tables_[block.bytes][line] : block.bytes;
    held = (held & -was_partial) | bytes;  // With no branch, since none would be predicted.
    if (held == all) add_whole(block, bit);
    return Status::ok();
  }

  [[nodiscard]] std::uint64_t partial_bytes(const Block& block, unsigned line) const {
    return block.has_table() ? tables_[block.bytes][line] : block.bytes;
  }
  [[nodiscard]] std::uint64_t bytes_in(const Block& block, unsigned line) const;
  // Counted from the block's start.
  [[nodiscard]] Extent span_if_dense(const Block& block) const;

  void prefetch(const arch::MarkRing& ring, std::uint64_t at, std::uint64_t end) const;
  Status add_long(Extent extent);
  void add_whole(Block& block, std::uint64_t lines);
  // For a block with one partial line, which must get a second at once.
  Status give_table(Block& block);

  HashMap<Block> blocks_;
  Vector<Table> tables_;
  // The index of a table that is not in use, plus 1. Its first word leads to the next in that way.
  std::uint64_t free_table_ = 0;
};

}  // namespace snapshot::track
