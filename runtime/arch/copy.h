// Copies that read each aligned value whole. Include arch/arch.h, not this.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/extent.h"

namespace snapshot::arch {

// Both processors read each half of this whole, if it is aligned to a word.
using WordPair [[gnu::vector_size(2 * word_size)]] = long long;

template <class Unit>
[[gnu::no_sanitize_thread, gnu::no_sanitize_address]] inline void move(std::byte* to,
                                                                       const std::byte* from) {
  struct [[gnu::packed, gnu::may_alias]] Unaligned {
    Unit value;
  };
  reinterpret_cast<Unaligned*>(to)->value = reinterpret_cast<const Unaligned*>(from)->value;
  asm volatile("");  // Or the compiler turns a loop of these into a call to memcpy.
}

// Copies upwards, as the kernel does, so `to` may overlap `from` from below.
[[gnu::noinline]] inline void copy_any(std::byte* to, const std::byte* from, std::size_t length) {
  if (length >= 16 * line_size && address_of(from) % word_size == 0) {
    return copy_long(to, from, length);
  }
  // Each aligned value is read whole, so that one which races is the old or the new, not a mix.
  std::size_t at = 0;
  const auto step = [&]<class Unit>(Unit /*unit*/, bool wanted) {
    if (!wanted || length - at < sizeof(Unit)) return false;
    move<Unit>(to + at, from + at);
    at += sizeof(Unit);
    return true;
  };
  step(std::uint8_t{}, (address_of(from) & 1) != 0);
  step(std::uint16_t{}, (address_of(from + at) & 2) != 0);
  step(std::uint32_t{}, (address_of(from + at) & 4) != 0);
  while (step(std::uint64_t{}, true)) {
  }
  step(std::uint32_t{}, true);
  step(std::uint16_t{}, true);
  step(std::uint8_t{}, true);
}

// A copy that no wrapper marks and no sanitizer sees. It is for the working copy, which the runtime
// restores without a mark, and reads while other threads store to it. The ranges must not overlap.
[[gnu::always_inline]] inline void copy_unseen(std::byte* to, const std::byte* from,
                                               std::size_t length) {
  if (length == word_size) [[likely]] {
    move<std::uint64_t>(to, from);
  } else if (length >= 16 && length <= 2 * line_size &&
             (address_of(from) | length) % word_size == 0) {
    // From both ends, so that few branches depend on the length.
    const auto move_pair = [&](std::size_t at) {
      const std::size_t opposite = length - sizeof(WordPair) - at;
      move<WordPair>(to + at, from + at);
      move<WordPair>(to + opposite, from + opposite);
    };
    move_pair(0);
    if (length > 32) move_pair(16);
    if (length > 64) move_pair(32), move_pair(48);
  } else {
    copy_any(to, from, length);
  }
}

}  // namespace snapshot::arch
