// The lines of a file that have been stored to and not yet flushed. A line that every commit
// changes is then flushed once for many commits.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "base/extent.h"
#include "engine/limits.h"
#include "log/format.h"
#include "os/pmem.h"

namespace snapshot::engine {

class CachedLines {
 public:
  // Leaves the kept entries alone, so that only the pages that it reaches take memory.
  CachedLines() {}  // NOLINT(modernize-use-equals-default)

  [[nodiscard]] bool is_full() const { return count_ >= limits.lines_in_flush || kept_size_ != 0; }

  // For each of the last few lines, the offset of a byte that was stored to in it.
  [[nodiscard]] std::span<const std::uint64_t> latest(std::size_t most) const {
    return std::span(offsets_).first(count_).last(std::min(count_, most));
  }

  // Stores one record's entries to the file. If the list is full, flush it first.
  [[gnu::always_inline]] void store(const os::Pmem& file, Bytes entries) {
    // A large record among small ones tends to meet its lines repeatedly, as in a tree's rotation.
    const std::size_t smallest_unlisted = limits.smallest_unlisted * (was_large_ ? 1 : lone_factor);
    was_large_ = entries.size() >= limits.smallest_unlisted;
    if (entries.size() >= smallest_unlisted) return store_unlisted(file, entries);
    std::size_t count = count_;
    for_each(entries, [&](std::uint64_t offset, Bytes bytes) {
      file.store(offset, bytes);
      for_each_line(offset, bytes, [&](std::uint64_t at) { count = add(at, count); });
    });
    count_ = count;
  }

  void flush(const os::Pmem& file) {
    arch::order_write_backs();  // The stores may be another thread's.
    for (const std::uint64_t offset : latest(count_)) file.flush(offset);
    for_each({kept_.data(), kept_size_}, [&](std::uint64_t offset, Bytes bytes) {
      for_each_line(offset, bytes, [&](std::uint64_t at) { file.flush(at); });
    });
    clear();
  }

  void clear() { count_ = kept_size_ = 0; }

 private:
  static constexpr std::size_t lone_factor = 4;
  // An entry takes a word or more for each line that it touches.
  static constexpr std::size_t most_lines =
      Limits{}.lines_in_flush + (lone_factor * Limits{}.smallest_unlisted / word_size);
  static_assert(most_lines <= UINT16_MAX);

  template <class Visitor>  // void(std::uint64_t offset, Bytes)
  [[gnu::always_inline]] static void for_each(Bytes entries, Visitor visit) {
    best_effort(log::for_each_entry(entries, [&](std::uint64_t offset, Bytes bytes) {
      visit(offset, bytes);
      return Status::ok();  // So nothing fails.
    }));
  }

  // Pieces would do, but the lengths that it works out slow a large commit.
  template <class Visitor>  // void(std::uint64_t offset), for the first of the bytes in each line.
  [[gnu::always_inline]] static void for_each_line(std::uint64_t offset, Bytes bytes,
                                                   Visitor visit) {
    const std::uint64_t end = offset + bytes.size();
    do {
      visit(offset);
      offset = round_down(offset, line_size) + line_size;
    } while (offset < end);
  }

  // For a large record it is quicker to keep the entries themselves than to list their lines,
  // though a line is then flushed once for each entry in it.
  void store_unlisted(const os::Pmem& file, Bytes entries) {
    for_each(entries, [&](std::uint64_t offset, Bytes bytes) { file.store(offset, bytes); });
    std::memcpy(kept_.data(), entries.data(), entries.size());
    kept_size_ = entries.size();
    count_ = add(log::Target::decode(load_word(entries.data())).start, count_);  // For latest.
  }

  // Returns the new count. It has no branch, since none would be predicted.
  std::size_t add(std::uint64_t offset, std::size_t count) {
    std::uint16_t& guess = guesses_[offset / line_size % guesses_.size()];
    const std::size_t is_new =
        std::size_t{guess >= count} | std::size_t{(offsets_[guess] ^ offset) >= line_size};
    guess += static_cast<std::uint16_t>(is_new * (count - guess));
    offsets_[count] = offset;
    return count + is_new;
  }

  std::size_t count_ = 0;
  std::size_t kept_size_ = 0;
  bool was_large_ = false;
  // Where a line may be in the list. A wrong guess only has it flushed twice.
  std::array<std::uint16_t, 256> guesses_{};
  std::array<std::uint64_t, most_lines> offsets_{};
  alignas(line_size) std::array<std::byte, log::longest_record> kept_;
};

}  // namespace snapshot::engine
