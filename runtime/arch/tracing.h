// What os/pause.cpp needs in order to start a tracer, and to read a stopped thread's registers.
#pragma once

#include <sys/syscall.h>
#include <sys/user.h>

#include <cstddef>

#include "arch/arch.h"

namespace snapshot::arch {

// clone, with a child that runs `function(argument)` below `stack_top`, and must not return from
// it. `cleared` is the word for CLONE_CHILD_CLEARTID. Returns the child's id, or -errno.
inline long start_child(long flags, std::byte* stack_top, void* cleared, void (*function)(void*),
                        void* argument);

#if defined(__x86_64__)

inline long start_child(long flags, std::byte* stack_top, void* cleared, void (*function)(void*),
                        void* argument) {
  long result = SYS_clone;
  register void* r10 asm("r10") = cleared;
  register void (*r8)(void*) asm("r8") = function;  // The kernel reads neither this nor rdx.
  asm volatile(
      "syscall; test %%rax, %%rax; jnz 1f\n"
      "xor %%ebp, %%ebp; mov %%rdx, %%rdi; call *%%r8; ud2\n"
      "1:"
      : "+a"(result)
      : "D"(flags), "S"(stack_top), "d"(argument), "r"(r10), "r"(r8)
      : "rcx", "r11", "memory", "cc");
  return result;
}

inline constexpr bool can_restart_calls = true;

// The register set NT_PRSTATUS.
class StoppedThread {
 public:
  // The system call that the thread is leaving, or a negative number if there is none.
  [[nodiscard]] long call() const { return static_cast<long>(registers_.orig_rax); }
  [[nodiscard]] long result() const { return static_cast<long>(registers_.rax); }

  // Has the kernel make the call again, unless a signal handler runs first.
  void restart_call() {
    constexpr long restart_if_no_handler = -514;  // The kernel's own ERESTARTNOHAND.
    registers_.rax = restart_if_no_handler;
  }

 private:
  user_regs_struct registers_{};
};

#elif defined(__aarch64__)

inline long start_child(long flags, std::byte* stack_top, void* cleared, void (*function)(void*),
                        void* argument) {
  register long x8 asm("x8") = SYS_clone;
  register long x0 asm("x0") = flags;
  register std::byte* x1 asm("x1") = stack_top;
  register void* x2 asm("x2") = argument;  // The kernel reads neither this nor x3.
  register void (*x3)(void*) asm("x3") = function;
  register void* x4 asm("x4") = cleared;
  asm volatile(
      "svc 0; cbnz x0, 1f\n"
      "mov x29, 0; mov x0, x2; blr x3; udf 0\n"
      "1:"
      : "+r"(x0)
      : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4)
      : "memory");
  return x0;
}

// A call's result has replaced its first argument, which the kernel does not show to a tracer.
inline constexpr bool can_restart_calls = false;

class StoppedThread {
 public:
  [[nodiscard]] static long call() { return -1; }
  [[nodiscard]] static long result() { return 0; }
  static void restart_call() {}
};

#endif

}  // namespace snapshot::arch
