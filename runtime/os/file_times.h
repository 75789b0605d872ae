// A managed file's modification time. The program's stores do not reach the file and the runtime's
// writes come late, so the time needs help to be what the program expects. It also betrays a writer
// that Snapshot cannot see: a time that the runtime did not leave is somebody else's.
#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>
#include <optional>

#include "base/checks.h"
#include "base/function_ref.h"
#include "base/status.h"
#include "os/file.h"
#include "os/mutex.h"
#include "os/ration.h"

namespace snapshot::os {

// The file's readers, as far as they concern its time.
class Onlookers {
 public:
  // Runs `change`, unless a reader needs the file to stand still. `is_done` tells which.
  virtual Status unless_held(FunctionRef<Status()> change, bool& is_done) = 0;
  // Whether one of them has written commits to the file that the writer has not yet accounted for.
  virtual bool has_helped() = 0;

 protected:
  ~Onlookers() = default;
};

class FileTimes {
 public:
  // What is known of the time, for the next of the processes that take turns at the file.
  struct Notes {
    std::optional<timespec> left;
    std::uint64_t touched_at = 0;
    unsigned setters = 0;
    bool is_kept = false;
    bool has_seen_outsider = false;
    bool has_ever_seen_outsider = false;
    bool has_unnoted_change = false;
  };

  FileTimes(const File& file, Onlookers& onlookers) : file_(file), onlookers_(onlookers) {}

  // No other thread may be using the object during these two.
  void save(Notes& notes) const LOCKS_UNCHECKED {
    notes = {left_,
             touched_at_,
             setters_,
             is_kept(),
             has_seen_outsider(),
             has_ever_seen_outsider(),
             has_unnoted_change_};
  }
  void load(const Notes& notes) LOCKS_UNCHECKED;

  // Runs `write`, which is the runtime's own and may move the time.
  Status own_write(FunctionRef<Status()> write) EXCLUDES(mutex_);
  // The same, without looking for an outsider first.
  Status own_write_blindly(FunctionRef<Status()> write) EXCLUDES(mutex_);
  // The same as own_write, but it asks for the time only when it has a turn. Once asked, Linux
  // gives the next write a finer time, and the flush of the log must then write an inode too.
  Status own_frequent_write(FunctionRef<Status()> write) EXCLUDES(mutex_);

  // These two go round a change that is too quick to afford a system call each time. They move the
  // time to now. Leave out the first while another thread may be between the two.
  void before_change() {
    if (turns_.has_turn(tick())) [[unlikely]] {
      look_for_outsider();
      has_turn_ = true;
    }
  }
  void after_change() {
    if (turns_.take(tick())) [[unlikely]] {
      touch();
    } else {
      leave_unnoted();
    }
  }
  // The same, if `before_change` came a moment ago. It saves reading the clock again.
  void after_short_change() {
    if (!has_turn_) [[likely]] {
      return leave_unnoted();
    }
    has_turn_ = false;
    after_change();
  }

  // These go round a call in which the program may set the time. If it has, that time stays,
  // whatever the runtime writes, until release is called.
  void before_setting() EXCLUDES(mutex_);
  void after_setting(bool was_set) EXCLUDES(mutex_);
  void release() { is_kept_ = false; }
  [[nodiscard]] bool is_kept() const { return is_kept_.load(std::memory_order_relaxed); }

  void look_for_outsider() EXCLUDES(mutex_);
  [[nodiscard]] bool has_ever_seen_outsider() const { return has_ever_seen_outsider_; }
  void forget_outsider() { has_seen_outsider_ = false; }
  [[nodiscard]] bool has_seen_outsider() const {
    return has_seen_outsider_.load(std::memory_order_relaxed);
  }

 private:
  void leave_unnoted() {
    if (!has_unnoted_change_.load(std::memory_order_relaxed)) {
      has_unnoted_change_.store(true, std::memory_order_relaxed);
    }
  }
  void touch() EXCLUDES(mutex_);
  void look() REQUIRES(mutex_);
  void note() REQUIRES(mutex_);

  const File& file_;
  Onlookers& onlookers_;
  Mutex mutex_;
  std::optional<timespec> left_ GUARDED_BY(mutex_);  // The time as the runtime last left it.
  unsigned setters_ GUARDED_BY(mutex_) = 0;
  std::atomic<bool> is_kept_ = false;
  std::atomic<bool> has_seen_outsider_ = false;
  std::atomic<bool> has_ever_seen_outsider_ = false;
  Ration turns_;
  bool has_turn_ = false;  // As `before_change` found, under the file's lock.
  // A change that has no turn may move the time past `left_`, but comes within a tick of a touch.
  std::atomic<bool> has_unnoted_change_ = false;
  std::uint64_t touched_at_ GUARDED_BY(mutex_) = 0;
};

}  // namespace snapshot::os
