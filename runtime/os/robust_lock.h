// Waiting for another process, which may be killed at any instant. Nothing tells a sleeper of a
// death, so it sleeps for a short while at a time, and looks.
#pragma once

#include <atomic>
#include <climits>
#include <cstdint>

#include "base/function_ref.h"
#include "os/presence.h"

namespace snapshot::os {

inline constexpr std::uint64_t nanoseconds_between_looks = 5'000'000;

// Threads sleep on a bell until another rings it, in any process that has its memory.
class Bell {
 public:
  // Call this before looking at what is awaited, and give the result to `wait`.
  std::uint32_t listen() { return word_.fetch_or(has_listener) | has_listener; }
  [[nodiscard]] bool has_rung(std::uint32_t heard) const { return word_ != heard; }
  // It may return early.
  void wait(std::uint32_t heard, std::uint64_t nanoseconds) const;
  void ring() {
    if ((word_ & has_listener) != 0) wake();
  }

 private:
  static constexpr std::uint32_t has_listener = 1;

  void wake();

  std::atomic<std::uint32_t> word_ = 0;
};

// Wakes those that libc has put to sleep on a process-shared word.
void wake_sleepers(const void* word);

// A lock that passes to the next taker when its holder's process dies.
class RobustLock {
 public:
  enum class Taken : std::uint8_t { freely, from_the_dead, not_at_all };

  Taken lock(const Company& company) {
    return lock_unless(company, [] { return false; });
  }
  void unlock() { release(1); }

  // For a lock whose holder may do the work of those who wait. They go without it once it
  // `is_needless`, and then wake nobody, so every holder of such a lock must wake them all.
  Taken lock_unless(const Company& company, FunctionRef<bool()> is_needless) {
    std::uint32_t expected = 0;
    return word_.compare_exchange_strong(expected, company.self) ? Taken::freely
                                                                 : wait(company, is_needless);
  }
  void unlock_for_all() { release(INT_MAX); }

 private:
  static constexpr std::uint32_t contended = Company::last + 1;

  void release(int sleepers) {
    if ((word_.exchange(0) & contended) != 0) wake(sleepers);
  }
  Taken wait(const Company& company, FunctionRef<bool()> is_needless);
  void wake(int sleepers);

  std::atomic<std::uint32_t> word_ = 0;  // The holder's id, or 0.
};

}  // namespace snapshot::os
