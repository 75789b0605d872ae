#include "scheduler.h"

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <numeric>
#include <thread>
#include <utility>

#include "os/mutex.h"
#include "os/robust_lock.h"

namespace snapshot::crash {
namespace {

class Scheduler {
 public:
  Scheduler(std::size_t threads, Random& random)
      : random_(random), patience_(random.between(1, 8)), living_(threads) {
    std::iota(living_.begin(), living_.end(), 0);
    running_ = living_[random_.below(threads)];
  }

  void wait_for_turn(std::size_t thread) {
    std::unique_lock lock(mutex_);
    turn_passed_.wait(lock, [&] { return running_ == thread; });
  }

  void offer_turn() {
    futile_turns_ = 0;
    if (random_.one_in(patience_)) sit_out();
  }

  void wait_for_others() {
    constexpr unsigned deadlock = 100'000;
    if (++futile_turns_ == deadlock) {
      std::fputs("every thread of the scenario waits for another\n", stderr);
      std::abort();
    }
    sit_out();
  }

  void leave() {
    std::erase(living_, running_);
    if (!living_.empty()) pass_turn();
  }

 private:
  void sit_out() {
    const std::size_t self = running_;
    pass_turn();
    wait_for_turn(self);
  }

  void pass_turn() {
    const std::lock_guard lock(mutex_);
    running_ = living_[random_.below(living_.size())];
    turn_passed_.notify_all();
  }

  Random& random_;
  std::uint64_t patience_;
  std::vector<std::size_t> living_;
  std::size_t running_ = 0;
  unsigned futile_turns_ = 0;
  std::mutex mutex_;
  std::condition_variable turn_passed_;
};

// Makes a thread's turn last through the runtime's own clean-up at its exit: the destructors of
// pthread keys run after those of thread-locals, and run again for a key that was set anew.
struct Seat {
  Scheduler* scheduler = nullptr;
  bool has_seen_first_round = false;
};
thread_local Seat seat;

pthread_key_t exit_key() {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void* /*seat*/) {
      if (std::exchange(seat.has_seen_first_round, true)) {
        std::exchange(seat.scheduler, nullptr)->leave();
      } else {
        pthread_setspecific(exit_key(), &seat);
      }
    });
    return made;
  }();
  return key;
}

}  // namespace

void run_interleaved(const std::vector<std::function<void()>>& bodies, Random& random) {
  Scheduler scheduler(bodies.size(), random);
  std::vector<std::jthread> threads;
  threads.reserve(bodies.size());
  for (std::size_t index = 0; index < bodies.size(); ++index) {
    threads.emplace_back([&, index] {
      scheduler.wait_for_turn(index);
      seat.scheduler = &scheduler;
      pthread_setspecific(exit_key(), &seat);
      bodies[index]();
    });
  }
}

void offer_turn() {
  if (seat.scheduler != nullptr) seat.scheduler->offer_turn();
}

}  // namespace snapshot::crash

// These take the place of os/mutex.cpp and os/robust_lock.cpp, where a thread would sleep and keep
// its turn.
namespace snapshot::os {

void yield() {
  if (crash::seat.scheduler != nullptr) crash::seat.scheduler->wait_for_others();
}

void Mutex::wait() {
  while (state_.exchange(contended, std::memory_order_acquire) != unlocked) yield();
}

void Mutex::wake() {}

RobustLock::Taken RobustLock::wait(const Company& company, FunctionRef<bool()> is_needless) {
  for (;; yield()) {
    if (is_needless()) return Taken::not_at_all;
    const std::uint32_t holder = word_;
    if (holder != 0 && company.is_alive(holder)) continue;
    word_ = company.self;
    return holder == 0 ? Taken::freely : Taken::from_the_dead;
  }
}

void RobustLock::wake(int /*sleepers*/) {}

void Bell::wait(std::uint32_t /*heard*/, std::uint64_t /*nanoseconds*/) const { yield(); }

void Bell::wake() { ++word_; }

void wake_sleepers(const void* /*word*/) {}

}  // namespace snapshot::os
