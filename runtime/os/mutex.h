// Locks of the runtime's own: pthread's are among the calls that it stands in for.
#pragma once

#include <sys/single_threaded.h>

#include <atomic>
#include <cstdint>

#include "base/checks.h"

namespace snapshot::os {

// A process that has never had a second thread can do without locked instructions, each of which
// waits for all earlier stores and keeps later loads from starting.
inline bool is_alone() { return __libc_single_threaded != 0; }

class IS_LOCK Mutex {
 public:
  void lock() ACQUIRES() LOCKS_UNCHECKED {
    if (is_alone() && state_.load(std::memory_order_relaxed) == unlocked) {
      return state_.store(locked, std::memory_order_relaxed);
    }
    std::uint32_t expected = unlocked;
    if (!state_.compare_exchange_strong(expected, locked, std::memory_order_acquire)) wait();
  }

  void unlock() RELEASES() LOCKS_UNCHECKED {
    if (is_alone()) return state_.store(unlocked, std::memory_order_release);
    if (state_.exchange(unlocked, std::memory_order_release) == contended) wake();
  }

  [[nodiscard]] bool is_locked() const {
    return state_.load(std::memory_order_relaxed) != unlocked;
  }

 private:
  static constexpr std::uint32_t unlocked = 0;
  static constexpr std::uint32_t locked = 1;
  static constexpr std::uint32_t contended = 2;

  void wait();
  void wake();

  std::atomic<std::uint32_t> state_ = unlocked;
};

// Lets another thread run, in a loop that waits for it.
void yield();

// For short holds. It costs half of what a Mutex does.
class IS_LOCK SpinLock {
 public:
  bool try_lock() ACQUIRES_IF_TRUE {
    if (!is_alone()) return !held_.exchange(true, std::memory_order_acquire);
    const bool was_held = held_.load(std::memory_order_relaxed);
    held_.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return !was_held;
  }

  void lock() ACQUIRES() LOCKS_UNCHECKED {
    while (!try_lock()) yield();
  }

  void unlock() RELEASES() LOCKS_UNCHECKED { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_ = false;
};

// std::lock_guard, but one that clang's analysis understands with any C++ library.
template <class Lock>
class HOLDS_LOCK Guard {
 public:
  explicit Guard(Lock& lock) ACQUIRES(lock) : lock_(lock) { lock.lock(); }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  ~Guard() RELEASES() { lock_.unlock(); }

 private:
  Lock& lock_;
};

}  // namespace snapshot::os
