#include "os/robust_lock.h"

#include <linux/futex.h>

#include <climits>
#include <ctime>
#include <ratio>

#include "os/system_call.h"

namespace snapshot::os {
namespace {

// Returns whether the whole time has passed, or a signal has come, with no wake.
bool sleep_on(const std::atomic<std::uint32_t>& word, std::uint32_t value,
              std::uint64_t nanoseconds) {
  const timespec time = {.tv_sec = static_cast<time_t>(nanoseconds / std::nano::den),
                         .tv_nsec = static_cast<long>(nanoseconds % std::nano::den)};
  const long result =
      arch::system_call(SYS_futex, {as_argument(&word), FUTEX_WAIT, value, as_argument(&time)});
  return result == -ETIMEDOUT || result == -EINTR;
}

void wake_on(const std::atomic<std::uint32_t>& word, int count) {
  arch::system_call(SYS_futex, {as_argument(&word), FUTEX_WAKE, count});
}

}  // namespace

void wake_sleepers(const void* word) {
  wake_on(*static_cast<const std::atomic<std::uint32_t>*>(word), INT_MAX);
}

void Bell::wait(std::uint32_t heard, std::uint64_t nanoseconds) const {
  sleep_on(word_, heard, nanoseconds);
}

// Adding one takes the listeners' bit away and counts the ring. Of two that ring at once, one does.
void Bell::wake() {
  std::uint32_t heard = word_ | has_listener;
  if (word_.compare_exchange_strong(heard, heard + 1)) wake_on(word_, INT_MAX);
}

RobustLock::Taken RobustLock::wait(const Company& company, FunctionRef<bool()> is_needless) {
  // A commit to persistent memory is over sooner than a thread can fall asleep.
  constexpr int spins = 100;
  for (int spin = 0; spin < spins; ++spin) {
    arch::pause();
    std::uint32_t seen = word_.load(std::memory_order_relaxed);
    if (seen == 0 && word_.compare_exchange_weak(seen, company.self)) return Taken::freely;
  }
  for (bool is_suspect = false;;) {
    std::uint32_t seen = word_;
    if (is_needless()) return Taken::not_at_all;
    if (seen == 0 || (is_suspect && !company.is_alive(seen & ~contended))) {
      if (!word_.compare_exchange_strong(seen, company.self | contended)) continue;
      return seen == 0 ? Taken::freely : Taken::from_the_dead;
    }
    is_suspect = word_.compare_exchange_strong(seen, seen | contended) &&
                 sleep_on(word_, seen | contended, nanoseconds_between_looks);
  }
}

void RobustLock::wake(int sleepers) { wake_on(word_, sleepers); }

}  // namespace snapshot::os
