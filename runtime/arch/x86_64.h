// The instructions of x86-64 that the runtime uses. Include arch/arch.h, not this.
#pragma once

#include <cpuid.h>
#include <emmintrin.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/extent.h"

namespace snapshot::arch {

// No mapping lies above this, unless a program asks for a processor's fifth level of page tables.
inline constexpr std::uint64_t last_address = (std::uint64_t{1} << 47) - 1;

inline constexpr bool may_have_keys = true;

// The address that a store through `pointer` goes to.
inline std::uint64_t target_of(const void* pointer) { return address_of(pointer); }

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

// The processor keeps stores in order, and loads too, so these three cost nothing.
inline void order_stores() {}
inline void order_loads() {}
inline void order_write_backs() {}

// Waits until this thread's write-backs and streamed lines are durable.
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

// Non-temporal stores go past the caches, so a streamed line needs no write-back.
inline constexpr bool streams_past_cache = true;

// `to` is the start of a line.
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

// Copies upwards, from an address that is aligned to a word, and reads each word whole.
inline void copy_long(std::byte* to, const std::byte* from, std::size_t length) {
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(length) : : "memory");
}

}  // namespace snapshot::arch
