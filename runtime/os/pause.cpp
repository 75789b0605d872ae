// No thread may trace another of its own process. So the caller starts a tracer: a process that
// shares this one's memory, stops the other threads with ptrace, and lets them go by ending.
//
// The tracer runs beside the caller with the caller's thread-local storage. It therefore takes no
// lock, allocates nothing, and goes to the kernel past the tests' probes.

#include "os/pause.h"

#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <string_view>
#include <utility>

#include "arch/tracing.h"
#include "os/process.h"
#include "os/system_call.h"

namespace snapshot::os {
namespace {

#define CANNOT_HOLD(cause)                                                          \
  Status::refused(ENOTSUP, Subject::none,                                           \
                  "the program's other threads cannot be held for a moment, " cause \
                  "; set SNAPSHOT_SHARE=always")
constexpr Status forbidden = CANNOT_HOLD("since ptrace is forbidden or in use");
constexpr Status unlisted = CANNOT_HOLD("since /proc does not list them");
constexpr Status unstarted = CANNOT_HOLD("since no process can be started");
constexpr Status unstopped = CANNOT_HOLD("since one of them does not stop");

template <class... Arguments>
long call(long number, Arguments... arguments) {
  return arch::system_call(number, {as_argument(arguments)...});
}

// How far a pause has come. The kernel stores `over` when the tracer ends, in whatever way.
class Progress {
 public:
  enum Step : std::uint32_t { over, started, stopping, holding, releasing };

  void advance(Step from, Step to) {
    step_.compare_exchange_strong(from, to);
    call(SYS_futex, &step_, FUTEX_WAKE, 1);
  }

  Step wait_past(Step step) {
    while (step_ == step) call(SYS_futex, &step_, FUTEX_WAIT, step);
    return step_;
  }

 private:
  std::atomic<Step> step_ = started;
};

enum class Outcome : std::uint8_t { killed, held, denied, not_listed, not_started, not_stopped };

// What the caller and the tracer share.
struct Pause {
  int process = process_id();
  int caller = static_cast<int>(call(SYS_gettid));
  Progress progress;
  Outcome outcome = Outcome::killed;
};

using Name = std::array<char, 48>;

Name name_with(std::string_view before, int number, std::string_view after) {
  Name name{};
  char* end = std::to_chars(std::ranges::copy(before, name.data()).out, &name.back(), number).ptr;
  std::ranges::copy(after, end);
  return name;
}

class Tracer {
 public:
  explicit Tracer(Pause& pause) : pause_(pause) {}

  void run() {
    if (!keep_apart()) return;
    pause_.progress.wait_past(Progress::started);
    pause_.outcome = stop_all();
    if (pause_.outcome != Outcome::held) return;
    // If the tracer were killed now, the threads would run during the action, and stores would be
    // lost in silence. A crash of the whole process is better.
    call(SYS_ptrace, PTRACE_SETOPTIONS, last_held_, 0, PTRACE_O_EXITKILL);
    pause_.progress.advance(Progress::stopping, Progress::holding);
    pause_.progress.wait_past(Progress::holding);
    call(SYS_ptrace, PTRACE_SETOPTIONS, last_held_, 0, 0);
  }

 private:
  // The tracer runs none of the program's handlers, uses none of its descriptors, and dies with it.
  [[nodiscard]] bool keep_apart() const {
    const std::uint64_t all_signals = UINT64_MAX;
    call(SYS_rt_sigprocmask, SIG_SETMASK, &all_signals, nullptr, sizeof all_signals);
    call(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
    // A seccomp filter may kill it. This limit stops a core dump to a pipe too, where 0 does not.
    const rlimit no_core = {1, 1};
    call(SYS_prlimit64, 0, RLIMIT_CORE, &no_core, nullptr);
    call(SYS_close_range, 0, UINT32_MAX, CLOSE_RANGE_UNSHARE);
    return call(SYS_getppid) == pause_.process;
  }

  Outcome stop_all() {
    const Name folder = name_with("/proc/", pause_.process, "/task");
    threads_ = call(SYS_openat, AT_FDCWD, folder.data(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (threads_ < 0) return Outcome::not_listed;
    const Outcome outcome = stop_listed();
    call(SYS_close, threads_);  // Before Linux 5.9, the table of descriptors is still shared.
    return outcome;
  }

  // Threads come and go meanwhile, so it takes rounds. It cannot wait for ever, since a thread may
  // be in the kernel waiting for one that is held, as a client of FUSE does for its server.
  Outcome stop_listed() {
    constexpr long patience = 5'000'000'000;
    constexpr long longest_nap = 10'000'000;
    for (long waited = 0; waited < patience;) {
      if (!interrupt_listed()) return Outcome::denied;
      const timespec nap = {0, std::min(10'000 + (waited / 4), longest_nap)};
      call(SYS_nanosleep, &nap, nullptr);
      waited += nap.tv_nsec;
      collect_stops();
      if (holds_all()) return Outcome::held;
    }
    return Outcome::not_stopped;
  }

  [[nodiscard]] bool interrupt_listed() const {
    alignas(dirent64) std::array<char, block_size> entries;
    call(SYS_lseek, threads_, 0, SEEK_SET);
    for (long size = 1; size > 0;) {
      size = call(SYS_getdents64, threads_, entries.data(), entries.size());
      for (long at = 0; at < size;) {
        const auto* entry = reinterpret_cast<const dirent64*>(&entries[at]);
        at += entry->d_reclen;
        int thread = 0;
        std::from_chars(entry->d_name, &entries[at - 1], thread);
        if (thread != 0 && thread != pause_.caller && !interrupt(thread)) return false;
      }
    }
    return true;
  }

  [[nodiscard]] bool interrupt(int thread) const {
    call(SYS_ptrace, PTRACE_SEIZE, thread, 0, 0);  // This fails if an earlier round has done it.
    return call(SYS_ptrace, PTRACE_INTERRUPT, thread, 0, 0) == 0 || has_ended(thread);
  }

  // A thread loses this link when it lets go of the process's memory.
  [[nodiscard]] bool has_ended(int thread) const {
    char first = 0;
    const long result =
        call(SYS_readlinkat, threads_, name_with("", thread, "/exe").data(), &first, 1);
    return result == -ENOENT || result == -ESRCH;
  }

  void collect_stops() {
    int status = 0;
    for (long thread = 0; (thread = call(SYS_wait4, -1, &status, __WALL | WNOHANG, nullptr)) > 0;) {
      if (!WIFSTOPPED(status)) continue;
      if (status >> 16 == PTRACE_EVENT_STOP) {
        if (arch::can_restart_calls) hide_interruption(thread);
        last_held_ = thread;
        ++held_;
      } else {
        // A signal came first. The thread takes it, and stops before its handler's first step.
        call(SYS_ptrace, PTRACE_INTERRUPT, thread, 0, 0);
        call(SYS_ptrace, PTRACE_CONT, thread, 0, WSTOPSIG(status));
      }
    }
  }

  // The kernel restarts most calls after a stop, but lets epoll_wait, sigtimedwait, semop and some
  // others fail with EINTR. A call that fails so has done nothing, unless it is close.
  static void hide_interruption(long thread) {
    arch::StoppedThread stopped;
    iovec registers = {&stopped, sizeof stopped};
    if (call(SYS_ptrace, PTRACE_GETREGSET, thread, NT_PRSTATUS, &registers) != 0) return;
    if (stopped.call() < 0 || stopped.call() == SYS_close || stopped.result() != -EINTR) return;
    stopped.restart_call();
    call(SYS_ptrace, PTRACE_SETREGSET, thread, NT_PRSTATUS, &registers);
  }

  // A listing may skip threads while others end, so the count decides. The folder has a link for
  // each thread, and a main thread that has ended stays among them.
  [[nodiscard]] bool holds_all() const {
    constexpr nlink_t dots_and_caller = 3;
    const nlink_t known = dots_and_caller + held_ + (has_ended(pause_.process) ? 1 : 0);
    struct stat info{};
    return call(SYS_fstat, threads_, &info) == 0 && info.st_nlink == known;
  }

  Pause& pause_;
  long threads_ = -1;  // The folder that lists them.
  long last_held_ = 0;
  nlink_t held_ = 0;
};

// Two tracers would stop each other's callers, so there is one at a time. The lock holds the id of
// the process that took it, and so is free in a child of fork.
class OneAtATime {
 public:
  OneAtATime() {
    while (holder.exchange(process_id()) == process_id()) sleep(1);
  }
  OneAtATime(const OneAtATime&) = delete;
  OneAtATime& operator=(const OneAtATime&) = delete;
  ~OneAtATime() { holder = 0; }

 private:
  static inline constinit std::atomic<int> holder = 0;
};

// OneAtATime guards these.
alignas(line_size) constinit std::array<std::byte, 8 * block_size> tracers_stack{};
constinit bool was_tracer_killed = false;

// Before Linux 5.16, a process that a filter kills takes with it all that share its memory.
bool may_filter_kill_both() {
  if (call(SYS_prctl, PR_GET_SECCOMP) <= 0) return false;
  utsname system{};
  call(SYS_uname, &system);
  std::pair<int, int> version;
  const char* end = std::end(system.release);
  std::from_chars(std::from_chars(system.release, end, version.first).ptr + 1, end, version.second);
  return version < std::pair(5, 16);
}

// /proc may be missing, or number the threads as another namespace does.
bool is_listed(const Pause& pause) {
  Name expected{};
  std::snprintf(expected.data(), expected.size(), "%d/task/%d", pause.process, pause.caller);
  Name found{};
  call(SYS_readlinkat, AT_FDCWD, "/proc/thread-self", found.data(), found.size());
  return found == expected;
}

// After unshare(CLONE_NEWPID), the tracer would be the new namespace's first process, whose end
// closes it to all others.
bool has_children_elsewhere() {
  Name own{};
  Name childrens{};
  call(SYS_readlinkat, AT_FDCWD, "/proc/thread-self/ns/pid", own.data(), own.size());
  call(SYS_readlinkat, AT_FDCWD, "/proc/thread-self/ns/pid_for_children", childrens.data(),
       childrens.size());
  return own != childrens;
}

[[noreturn]] void trace(void* pause) {
  Tracer(*static_cast<Pause*>(pause)).run();
  for (;;) call(SYS_exit, 0);
}

Outcome try_holding(bool names_tracer, FunctionRef<void()> action) {
  Pause pause;
  if (!is_listed(pause)) return Outcome::not_listed;
  if (has_children_elsewhere()) return Outcome::not_started;
  // A child with no exit signal sends no SIGCHLD, and the program's wait() does not see it.
  const long tracer = arch::start_child(
      CLONE_VM | CLONE_FILES | CLONE_UNTRACED | CLONE_CHILD_CLEARTID,
      tracers_stack.data() + tracers_stack.size(), &pause.progress, trace, &pause);
  if (tracer < 0) return Outcome::not_started;
  if (names_tracer) call(SYS_prctl, PR_SET_PTRACER, tracer);
  pause.progress.advance(Progress::started, Progress::stopping);
  const bool is_held = pause.progress.wait_past(Progress::stopping) == Progress::holding;
  if (is_held) {
    action();
    pause.progress.advance(Progress::holding, Progress::releasing);
  }
  while (call(SYS_wait4, tracer, nullptr, __WCLONE, nullptr) == -EINTR) {
  }
  return is_held || pause.outcome != Outcome::held ? pause.outcome : Outcome::killed;
}

}  // namespace

Status with_other_threads_held(FunctionRef<Status()> action) {
  if (is_single_threaded()) return action();
  const OneAtATime lock;
  if (was_tracer_killed || may_filter_kill_both()) return forbidden;

  Status status;
  const auto run = [&] { status = action(); };
  Outcome outcome = try_holding(false, run);
  // Yama lets a child trace its parent only if the parent names it. That replaces any tracer that
  // the program has named, so it is not done without need.
  if (outcome == Outcome::denied) outcome = try_holding(true, run);

  switch (outcome) {
    case Outcome::held:
      return status;
    case Outcome::not_listed:
      return unlisted;
    case Outcome::not_started:
      return unstarted;
    case Outcome::not_stopped:
      return unstopped;
    case Outcome::killed:
      was_tracer_killed = true;
      break;  // A filter is there for good.
    case Outcome::denied:
      break;
  }
  return forbidden;
}

}  // namespace snapshot::os
