// The instructions of x86-64 that the runtime uses. Include arch/arch.h, not this.
#pragma once

#include <cpuid.h>
#include <emmintrin.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/extent.h"

namespace snapshot::arch {

// Returns -errno on failure, and leaves errno alone.
inline long system_call(long number, const std::array<long, 6>& arguments) {
  register long r10 asm("r10") = arguments[3];
  register long r8 asm("r8") = arguments[4];
  register long r9 asm("r9") = arguments[5];
  asm volatile("syscall"
               : "+a"(number)
               : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
}

inline void pause() { _mm_pause(); }

inline void fence() { _mm_sfence(); }

// Sends a line on its way to memory, by the best instruction that the processor has.
class WriteBack {
 public:
  WriteBack() {
    unsigned unused = 0;
    __get_cpuid_count(7, 0, &unused, &features_, &unused, &unused);
  }

  void operator()(const std::byte* line) const {
    if ((features_ & bit_CLWB) != 0) {
      asm volatile("clwb %0" : : "m"(*line) : "memory");
    } else if ((features_ & bit_CLFLUSHOPT) != 0) {
      asm volatile("clflushopt %0" : : "m"(*line) : "memory");
    } else {
      asm volatile("clflush %0" : : "m"(*line) : "memory");
    }
  }

 private:
  unsigned features_ = 0;
};

// Non-temporal stores go past the caches. `to` is aligned to what is stored.
inline void stream_line(std::byte* to, const std::byte* from) {
#pragma GCC unroll 4
  for (std::size_t at = 0; at < line_size; at += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
  }
}

// One bit for each byte in which two lines differ.
[[gnu::no_sanitize_thread]] inline std::uint64_t differing_bytes(const std::byte* a,
                                                                 const std::byte* b) {
  std::uint64_t same = 0;
  for (std::size_t at = 0; at < line_size; at += sizeof(__m128i)) {
    const __m128i equal = _mm_cmpeq_epi8(_mm_loadu_si128(reinterpret_cast<const __m128i*>(a + at)),
                                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(b + at)));
    same |= static_cast<std::uint64_t>(_mm_movemask_epi8(equal)) << at;
  }
  return ~same;
}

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
    asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(length) : : "memory");
    return;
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
      const std::size_t opposite = length - sizeof(__m128i) - at;
      move<__m128i>(to + at, from + at);
      move<__m128i>(to + opposite, from + opposite);
    };
    move_pair(0);
    if (length > 32) move_pair(16);
    if (length > 64) move_pair(32), move_pair(48);
  } else {
    copy_any(to, from, length);
  }
}

}  // namespace snapshot::arch
