// The instructions of AArch64 that the runtime uses. Include arch/arch.h, not this.
#pragma once

#include <arm_neon.h>
#include <sys/auxv.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/extent.h"

namespace snapshot::arch {

inline constexpr std::uint64_t last_address = (std::uint64_t{1} << 52) - 1;

// The newest processors have protection keys, but Debian 12's glibc cannot open or close them.
inline constexpr bool may_have_keys = false;

// The processor ignores the top byte of a pointer, so programs keep tags there.
inline std::uint64_t target_of(const void* pointer) { return address_of(pointer) << 8 >> 8; }

// Returns -errno on failure, and leaves errno alone.
inline long system_call(long number, const std::array<long, 6>& arguments) {
  // A call would overwrite these registers, and without optimization an array's [] is one.
  const long* values = arguments.data();
  register long x8 asm("x8") = number;
  register long x0 asm("x0") = values[0];
  register long x1 asm("x1") = values[1];
  register long x2 asm("x2") = values[2];
  register long x3 asm("x3") = values[3];
  register long x4 asm("x4") = values[4];
  register long x5 asm("x5") = values[5];
  asm volatile("svc 0"
               : "+r"(x0)
               : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
               : "memory");
  return x0;
}

// On most processors `yield` takes no time at all.
inline void pause() { asm volatile("isb"); }

inline void order_stores() { asm volatile("dmb ishst" : : : "memory"); }
inline void order_loads() { asm volatile("dmb ishld" : : : "memory"); }
// A write-back follows its own thread's stores to the line. But it is no load or store, so it takes
// a full barrier, and not only the acquiring of a lock, to put it after another thread's.
inline void order_write_backs() { asm volatile("dmb ish" : : : "memory"); }

// Waits until this thread's write-backs are durable. A dmb would only put them in order.
inline void fence() { asm volatile("dsb sy" : : : "memory"); }

// Sends a line on its way to the point of persistence, and may keep it in the cache too. Before
// Armv8.2 there is no such point, so the line goes to the point of coherency, as the kernel's do.
class WriteBack {
 public:
  void operator()(const std::byte* line) const {
    if (has_persistence_) {
      // This is `dc cvap`, which an assembler for Armv8.0 knows only by its number.
      asm volatile("sys 3, c7, c12, 1, %0" : : "r"(line) : "memory");
    } else {
      asm volatile("dc cvac, %0" : : "r"(line) : "memory");
    }
  }

 private:
  bool has_persistence_ = (getauxval(AT_HWCAP) & HWCAP_DCPOP) != 0;
};

// A non-temporal store is only a hint here, so a streamed line needs a write-back like any other.
inline constexpr bool streams_past_cache = false;

inline uint8x16_t load_quarter(const std::byte* line, std::size_t quarter) {
  return vld1q_u8(reinterpret_cast<const std::uint8_t*>(line) + (quarter * sizeof(uint8x16_t)));
}

// `to` is the start of a line.
inline void stream_line(std::byte* to, const std::byte* from) {
  asm volatile("stnp %q1, %q2, [%0]; stnp %q3, %q4, [%0, 32]"
               :
               : "r"(to), "w"(load_quarter(from, 0)), "w"(load_quarter(from, 1)),
                 "w"(load_quarter(from, 2)), "w"(load_quarter(from, 3))
               : "memory");
}

// One bit for each byte in which two lines differ.
[[gnu::no_sanitize_thread]] inline std::uint64_t differing_bytes(const std::byte* a,
                                                                 const std::byte* b) {
  // Each byte that differs becomes its own bit, and three rounds of sums gather eight into one.
  const uint8x16_t bits = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201));
  const auto compare = [&](std::size_t quarter) {
    return vbicq_u8(bits, vceqq_u8(load_quarter(a, quarter), load_quarter(b, quarter)));
  };
  const uint8x16_t sums =
      vpaddq_u8(vpaddq_u8(compare(0), compare(1)), vpaddq_u8(compare(2), compare(3)));
  return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
}

// Copies 16 bytes or more upwards, from an address that is aligned to a word, and reads each word
// whole. What is left after the last 16 goes in parts of 8, 4, 2 and 1.
inline void copy_long(std::byte* to, const std::byte* from, std::size_t length) {
  asm volatile(
      "1: ldr q0, [%1], 16; str q0, [%0], 16; sub %2, %2, 16; cmp %2, 16; b.hs 1b\n"
      "   tbz %2, 3, 2f; ldr d0, [%1], 8; str d0, [%0], 8\n"
      "2: tbz %2, 2, 3f; ldr s0, [%1], 4; str s0, [%0], 4\n"
      "3: tbz %2, 1, 4f; ldr h0, [%1], 2; str h0, [%0], 2\n"
      "4: tbz %2, 0, 5f; ldr b0, [%1]; str b0, [%0]\n"
      "5:"
      : "+r"(to), "+r"(from), "+r"(length)
      :
      : "v0", "cc", "memory");
}

}  // namespace snapshot::arch
