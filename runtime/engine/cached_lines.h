// The lines of a file that have been stored to and not yet flushed. A line that every commit
// changes is then flushed once for many commits.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/extent.h"
#include "engine/limits.h"
#include "log/format.h"
#include "os/pmem.h"

namespace snapshot::engine {

class CachedLines {
 public:
  // Leaves the list alone, so that only the pages that it reaches take memory.
  CachedLines() {}  // NOLINT(modernize-use-equals-default)

  [[nodiscard]] bool is_full() const { return count_ >= limits.lines_in_flush; }

  // A byte that was stored to in each of the last few.
  [[nodiscard]] std::span<const std::uint64_t> latest(std::size_t most) const {
    return std::span(offsets_).first(count_).last(std::min(count_, most));
  }

  // Stores one record's entries. It must not be full.
  [[gnu::always_inline]] void store(const os::Pmem& file, Bytes entries) {
    std::size_t count = count_;
    // The visitor cannot fail.
    best_effort(log::for_each_entry(entries, [&](std::uint64_t offset, Bytes bytes) {
      file.store(offset, bytes);
      const std::uint64_t end = offset + bytes.size();
      do {
        count = add(offset, count);
        offset = round_down(offset, line_size) + line_size;
      } while (offset < end);
      return Status::ok();
    }));
    count_ = count;
  }

  void flush(const os::Pmem& file) {
    for (const std::uint64_t offset : latest(count_)) file.flush(offset);
    count_ = 0;
  }

 private:
  // An entry takes a word or more for each line that it touches.
  static constexpr std::size_t most_lines =
      Limits{}.lines_in_flush + (log::longest_record / word_size);

  // Returns the new count.
  std::size_t add(std::uint64_t offset, std::size_t count) {
    std::uint16_t& guess = guesses_[offset / line_size % guesses_.size()];
    if (guess < count && (offsets_[guess] ^ offset) < line_size) return count;
    guess = static_cast<std::uint16_t>(count);
    offsets_[count] = offset;
    return count + 1;
  }

  std::size_t count_ = 0;
  // Where a line may be in the list. A wrong guess only has it flushed twice.
  std::array<std::uint16_t, 256> guesses_{};
  std::array<std::uint64_t, most_lines> offsets_;
};

}  // namespace snapshot::engine
