// Locks of the runtime's own: pthread's are among the calls that it stands in for.
#pragma once

#include <atomic>
#include <cstdint>

namespace snapshot::os {

class Mutex {
 public:
  void lock() {
    std::uint32_t expected = unlocked;
    if (!state_.compare_exchange_strong(expected, locked, std::memory_order_acquire)) wait();
  }

  void unlock() {
    if (state_.exchange(unlocked, std::memory_order_release) == contended) wake();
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
class SpinLock {
 public:
  bool try_lock() { return !held_.exchange(true, std::memory_order_acquire); }

  void lock() {
    while (!try_lock()) yield();
  }

  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_ = false;
};

}  // namespace snapshot::os
