// The processor's own clock, which costs a third of what clock_gettime does. Every process on a
// machine sees it run at the same rate, which is some billions of ticks in a second.
#pragma once

#include <cstdint>

namespace snapshot::arch {

// About 100 microseconds.
inline constexpr std::uint64_t ticks_in_a_moment = 300'000;

#if defined(__x86_64__)
// The counter runs at the processor's nominal frequency.
inline std::uint64_t ticks() { return __builtin_ia32_rdtsc(); }
#elif defined(__aarch64__)
// The counter runs at anything from 1 MHz to 1 GHz, and another register says what.
inline std::uint64_t ticks() {
  constexpr std::uint64_t ticks_in_a_second = 10'000 * ticks_in_a_moment;
  std::uint64_t count = 0;
  std::uint64_t frequency = 0;
  asm volatile("mrs %0, cntvct_el0; mrs %1, cntfrq_el0" : "=r"(count), "=r"(frequency));
  return count * ((ticks_in_a_second / (frequency + 1)) + 1);
}
#endif

}  // namespace snapshot::arch
