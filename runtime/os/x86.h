// All that is particular to x86-64.
#pragma once

#include <emmintrin.h>

#include <cstddef>
#include <cstdint>

#include "base/extent.h"
#include "os/probe.h"

// Defines `name` as a function that keeps every general register (LLVM's preserve_most) round a
// call to the ordinary function `target`. Nine pushes also align the stack.
#define SNAPSHOT_DEFINE_PRESERVING(name, target)            \
  asm(".pushsection .text\n"                                \
      ".p2align 4\n"                                        \
      ".globl " #name                                       \
      "\n"                                                  \
      ".type " #name ", @function\n" #name                  \
      ":\n"                                                 \
      ".cfi_startproc\n"                                    \
      ".irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n" \
      "push %\\r\n"                                         \
      ".cfi_adjust_cfa_offset 8\n"                          \
      ".endr\n"                                             \
      "call " #target                                       \
      "\n"                                                  \
      ".irp r, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax\n" \
      "pop %\\r\n"                                          \
      ".cfi_adjust_cfa_offset -8\n"                         \
      ".endr\n"                                             \
      "ret\n"                                               \
      ".cfi_endproc\n"                                      \
      ".size " #name ", . - " #name                         \
      "\n"                                                  \
      ".popsection")

namespace snapshot::os::x86 {

// Returns -errno on failure, and leaves errno alone.
inline long system_call(long number, const probe::Arguments& arguments) {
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

// Non-temporal stores go past the caches. `to` is aligned to what is stored.
inline void stream_word(std::byte* to, std::uint64_t word) {
  _mm_stream_si64(reinterpret_cast<long long*>(to), static_cast<long long>(word));
}

inline void stream_line(std::byte* to, const std::byte* from) {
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

// A copy that no wrapper marks and no sanitizer sees. It is for the working copy, which the runtime
// restores without a mark, and reads while other threads store to it.
inline void copy_unseen(std::byte* to, const std::byte* from, std::size_t length) {
  if (length == word_size) [[likely]] {
    move<std::uint64_t>(to, from);
    return;
  }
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

}  // namespace snapshot::os::x86
