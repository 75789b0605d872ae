// All that is particular to x86-64.
#pragma once

#include <cpuid.h>
#include <emmintrin.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/extent.h"
#include "os/probe.h"
#include "os/rseq.h"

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

inline bool has_write_back() {
  unsigned unused = 0;
  unsigned features = 0;
  return __get_cpuid_count(7, 0, &unused, &features, &unused, &unused) != 0 &&
         (features & bit_CLWB) != 0;
}

// Sends a line on its way to memory, and may keep it in the cache too.
inline void write_back(const std::byte* line) { asm volatile("clwb %0" : : "m"(*line) : "memory"); }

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

// The first step of a mark, and what it works on. While a program's store waits for its cache line,
// the stores behind it fill the processor's queue, and then the next miss cannot overlap with it.
// So this makes only three, where a compiled function that keeps every register makes fifteen.

struct MarkRing {
  static constexpr std::uint64_t size = 4096;
  struct Mark {
    std::uint64_t offset;
    std::uint64_t length;
  };

  // Leaves the marks alone, so that only the pages that they reach take memory.
  MarkRing() {}

  Extent operator[](std::uint64_t at) const {
    const Mark& mark = marks[at % size];
    return {mark.offset, mark.length};
  }

  std::atomic<std::uint64_t> head = 0;
  std::atomic<std::uint64_t> tail = 0;
  alignas(line_size) std::array<Mark, size> marks;
};

// The addresses that a thread last stored to.
struct MarkCursor {
  std::uint64_t version = 0;  // The rest holds while this is current.
  Extent range;
  std::uint64_t offset = 0;     // Of range.start.
  std::uint64_t old_bytes = 0;  // This plus a mark's offset is prefetched.
  MarkRing* ring = nullptr;     // Null if they are not managed.
  const Rseq* rseq = &no_rseq;
  bool is_busy = false;  // While this or a ring's head is in use, for a signal handler to see.
};

// The assembly below has these built in.
static_assert(MarkRing::size == 4096 && offsetof(MarkRing, marks) == 64);
static_assert(offsetof(MarkCursor, ring) == 40 && offsetof(MarkCursor, is_busy) == 56);
static_assert(offsetof(Rseq, cpu_id) == 4 && offsetof(Rseq, rseq_cs) == 8);

}  // namespace snapshot::os::x86

// clang-format off

// Appends the mark of %rsi bytes at %rdi to the ring of the cursor at %fs:%r11, and takes effect
// with its last instruction. It goes to `done` if there is nothing to mark, and to `failed` if the
// cursor is older than `version`, does not cover the bytes or has a ring that is half full.
//
// Only a commit's first marks prefetch: later ones would push the earlier pages out of the TLB.
#define SNAPSHOT_APPEND_MARK(version, done, failed)                                         \
  "  mov " #version "(%rip), %rax; cmp %fs:(%r11), %rax; jne " failed "\n"                  \
  "  mov %rdi, %rax; sub %fs:8(%r11), %rax\n"                  /* how far into the range */ \
  "  mov %fs:16(%r11), %rcx; sub %rax, %rcx; jb " failed "\n"  /* what is left of it */     \
  "  cmp %rsi, %rcx; jb " failed "\n"                                                       \
  "  test %rsi, %rsi; jz " done "\n"                                                        \
  "  mov %fs:40(%r11), %rcx; test %rcx, %rcx; jz " done "\n"                                \
  "  add %fs:24(%r11), %rax\n"                                                              \
  "  movq %rax, %xmm2; movq %rsi, %xmm3; punpcklqdq %xmm3, %xmm2\n"                         \
  "  add %fs:32(%r11), %rax\n"                                                              \
  "  mov (%rcx), %r11; sub 8(%rcx), %r11\n"                    /* the marks in the ring */  \
  "  cmp $256, %r11; jae 0f; prefetcht0 (%rax)\n"                                           \
  "0: cmp $2048, %r11; jae " failed "\n"                                                    \
  "  mov (%rcx), %eax; and $4095, %eax; shl $4, %eax\n"                                     \
  "  movups %xmm2, 64(%rcx, %rax); incq (%rcx)\n"

// Defines void name(address, length), which keeps the general registers as LLVM's preserve_most
// does. It appends to the ring of the thread-local `cursor`, or else calls the ordinary function
// `slowly`.
//
// A signal handler must not append in the middle of that. So it is a restartable sequence: the
// kernel sends an interrupted thread to .Lflagged, which keeps the cursor busy instead, for one more
// store. That also serves a thread with no rseq. The sequence is named every time: if a handler
// named it and then returned into it, a kernel that debugs rseq would kill the process.
#define SNAPSHOT_DEFINE_MARK(name, cursor, version, slowly)                               \
  asm(".pushsection .data.rel.ro, \"aw\"; .p2align 5\n"                                   \
      ".Lrseq_cs: .quad 0, .Lsequence, .Ldone - .Lsequence, .Lflagged\n"                  \
      ".popsection; .pushsection .text; .p2align 6\n"                                     \
      ".globl " #name "; .type " #name ", @function\n"                                    \
      #name ": .cfi_startproc\n"                                                          \
      "  mov " #cursor "@gottpoff(%rip), %r11\n"                                          \
      "  movq %rax, %xmm0; movq %rcx, %xmm1\n"                                            \
      "  mov %fs:48(%r11), %rcx; cmpl $0, 4(%rcx); js .Lflagged\n"                        \
      "  lea .Lrseq_cs(%rip), %rax; mov %rax, 8(%rcx)\n"                                  \
      ".Lsequence: cmpb $0, %fs:56(%r11); jne .Lslow\n"                                   \
      SNAPSHOT_APPEND_MARK(version, ".Ldone", ".Lslow")                                   \
      ".Ldone: movq %xmm0, %rax; movq %xmm1, %rcx; ret\n"                                 \
      "  ud1 0x53053053(%rip), %edi\n"  /* ends in the signature that glibc registers */  \
      ".Lflagged: mov " #cursor "@gottpoff(%rip), %r11\n"                                 \
      "  cmpb $0, %fs:56(%r11); jne .Lslow\n"                                             \
      "  movb $1, %fs:56(%r11)\n"                                                         \
      SNAPSHOT_APPEND_MARK(version, "1f", "2f")                                           \
      "1: mov " #cursor "@gottpoff(%rip), %r11; movb $0, %fs:56(%r11); jmp .Ldone\n"      \
      "2: mov " #cursor "@gottpoff(%rip), %r11; movb $0, %fs:56(%r11)\n"                  \
      ".Lslow: movq %xmm0, %rax; movq %xmm1, %rcx\n"                                      \
      "  .irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n"  /* nine align the stack */ \
      "  push %\\r; .cfi_adjust_cfa_offset 8\n"                                           \
      "  .endr\n"                                                                         \
      "  call " #slowly "\n"                                                              \
      "  .irp r, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax\n"                             \
      "  pop %\\r; .cfi_adjust_cfa_offset -8\n"                                           \
      "  .endr\n"                                                                         \
      "  ret; .cfi_endproc\n"                                                             \
      ".size " #name ", . - " #name "\n"                                                  \
      ".popsection")
// clang-format on
