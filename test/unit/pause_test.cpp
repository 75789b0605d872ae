// Holding the other threads: it must stop them all, and the program must not notice.

#include "os/pause.h"
#include "arch/tracing.h"

#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <fstream>
#include <functional>
#include <string>
#include <thread>

#include "os/mutex.h"
#include "os/process.h"

namespace snapshot {
namespace {

// A thread that takes a step again and again, and counts.
class Runner {
 public:
  explicit Runner(const std::function<void()>& step = os::yield)
      : thread_([this, step](const std::stop_token& stop) {
          for (; !stop.stop_requested(); ++steps_) step();
        }) {
    while (steps_ == 0) os::yield();
  }

  [[nodiscard]] long steps() const { return steps_; }

 private:
  std::atomic<long> steps_ = 0;
  std::jthread thread_;
};

Status hold(FunctionRef<Status()> action = [] { return Status::ok(); }) {
  const os::SignalBlock block;
  return os::with_other_threads_held(action);
}

// Offers the processor to other threads, and fails if `count` moves.
Status stands_still(FunctionRef<long()> count) {
  const long before = count();
  for (int offer = 0; offer < 3; ++offer) os::yield();
  return count() == before ? Status::ok() : Status::quiet(EAGAIN);
}

bool holds(const Runner& runner) {
  return hold([&] { return stands_still([&] { return runner.steps(); }); }).is_ok();
}

bool is_refused() {
  bool has_run = false;
  const Status status = hold([&] {
    has_run = true;
    return Status::ok();
  });
  return status.code() == ENOTSUP && !has_run;
}

void wait_for_state(pid_t thread, char state) {
  for (std::string line; line.find(std::string(") ") + state) == std::string::npos; os::yield()) {
    std::getline(std::ifstream("/proc/self/task/" + std::to_string(thread) + "/stat"), line);
  }
}

// Gives the wait status of a child that runs `body`, which is 0 if that returns true.
int in_child(const std::function<bool()>& body) {
  const pid_t child = fork();
  if (child == 0) _exit(body() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

void filter_ptrace(unsigned answer) {
  std::array<sock_filter, 4> code = {{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, answer),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program = {code.size(), code.data()};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

std::atomic<long> signals_seen = 0;
void count_signal(int /*signal*/) { ++signals_seen; }

TEST(Pause, gives_the_status_of_the_action) {
  const Runner runner;
  EXPECT_EQ(hold([] { return Status::quiet(EDOM); }).code(), EDOM);
}

TEST(Pause, holds_threads_that_come_and_go) {
  std::atomic<long> count = 0;
  const auto spawn = [&] { std::jthread([&] { ++count; }).join(); };
  const Runner first(spawn);
  const Runner second(spawn);
  for (int round = 0; round < 50; ++round) {
    ASSERT_EQ(hold([&] { return stands_still([&] { return count.load(); }); }).code(), 0);
  }
}

TEST(Pause, may_be_asked_for_by_two_threads_at_once) {
  const Runner runner;
  const auto hold_often = [&] {
    for (int round = 0; round < 20; ++round) EXPECT_TRUE(holds(runner));
  };
  const std::jthread other(hold_often);
  hold_often();
}

TEST(Pause, does_not_interrupt_a_wait) {
  if (!arch::can_restart_calls) GTEST_SKIP() << "docs/aarch64.md has this limit";
  const int event = eventfd(0, 0);
  const int poller = epoll_create1(0);
  epoll_event wanted = {EPOLLIN, {}};
  epoll_ctl(poller, EPOLL_CTL_ADD, event, &wanted);
  std::atomic<pid_t> id = 0;
  std::jthread waiter([&] {
    id = gettid();
    EXPECT_EQ(epoll_wait(poller, &wanted, 1, -1), 1);
  });
  while (id == 0) os::yield();
  wait_for_state(id, 'S');
  EXPECT_TRUE(hold().is_ok());
  eventfd_write(event, 1);
  waiter.join();
  close(poller);
  close(event);
}

TEST(Pause, loses_no_signal_and_sends_none) {
  EXPECT_EQ(0, in_child([] {
              signal(SIGRTMIN, count_signal);
              signal(SIGCHLD, count_signal);
              std::atomic<long> sent = 0;
              {
                const Runner runner([&] { sent += raise(SIGRTMIN) == 0 ? 1 : 0; });
                for (int round = 0; round < 50; ++round) {
                  if (!holds(runner)) return false;
                }
              }
              return signals_seen == sent && waitpid(-1, nullptr, __WALL | WNOHANG) == -1;
            }));
}

TEST(Pause, works_after_the_main_thread_has_ended) {
  EXPECT_EQ(0, in_child([] {
              std::thread([] {
                wait_for_state(getpid(), 'Z');
                _exit(holds(Runner()) ? 0 : 1);
              }).detach();
              return syscall(SYS_exit, 0) == 0;
            }));
}

TEST(Pause, leaves_no_process_behind_a_kill) {
  EXPECT_EQ(0, in_child([] {
              prctl(PR_SET_CHILD_SUBREAPER, 1);
              const int status = in_child([] {
                const Runner runner;
                return hold([] { return Status::quiet(kill(getpid(), SIGKILL)); }).is_ok();
              });
              return WTERMSIG(status) == SIGKILL && waitpid(-1, nullptr, __WALL) > 0;
            }));
}

TEST(Pause, is_refused_by_a_filter_and_survives_it) {
  for (const unsigned answer :
       {SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_TRAP, SECCOMP_RET_ERRNO | EPERM}) {
    EXPECT_EQ(0, in_child([&] {
                filter_ptrace(answer);
                const Runner runner;
                return is_refused() && is_refused();
              }));
  }
}

TEST(Pause, is_refused_while_a_debugger_has_one_thread_and_frees_the_others) {
  EXPECT_EQ(0, in_child([] {
              const Runner free;
              std::atomic<pid_t> thread = 0;
              const Runner debugged([&] { thread = gettid(), os::yield(); });
              prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
              const pid_t debugger = fork();
              if (debugger == 0) {
                _exit(ptrace(PTRACE_SEIZE, thread.load(), 0, 0) != 0 || raise(SIGSTOP) != 0);
              }
              int status = 0;
              if (waitpid(debugger, &status, WUNTRACED) < 0 || !WIFSTOPPED(status)) return false;
              const bool was_refused = is_refused();
              for (const long before = free.steps(); free.steps() == before;) os::yield();
              kill(debugger, SIGKILL);
              waitpid(debugger, nullptr, 0);
              return was_refused && holds(debugged);
            }));
}

TEST(Pause, is_refused_in_a_process_that_may_not_be_traced) {
  EXPECT_EQ(0, in_child([] {
              constexpr uid_t nobody = 65534;
              if (geteuid() == 0 && setuid(nobody) != 0) return false;
              prctl(PR_SET_DUMPABLE, 0);
              const Runner runner;
              return is_refused() && prctl(PR_GET_DUMPABLE) == 0;
            }));
}

}  // namespace
}  // namespace snapshot
