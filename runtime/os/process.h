// What the runtime asks of the process as a whole.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/extent.h"
#include "base/function_ref.h"
#include "base/status.h"

namespace snapshot::os {

int process_id();
int thread_id();
// What a clock such as CLOCK_MONOTONIC shows, in nanoseconds.
std::uint64_t time_on(int clock);
unsigned effective_user();
std::uint64_t random_number();
// Returns a number that names this run of the kernel, or 0 if that cannot be found.
std::uint64_t boot_id();
void sleep(unsigned milliseconds);
void print_error(std::string_view text);
[[noreturn]] void exit_at_once(int status);

// Whether `path` is a regular file that this process may run.
bool may_execute(int folder, const char* path);

// Whether a C++ exception is on its way up the calling thread's stack. It is false if no C++
// library was there when the runtime was loaded.
bool is_unwinding();

// Reads memory that may not be mapped.
bool try_read(std::uint64_t address, MutableBytes to);

// This returns false if it cannot tell.
bool is_single_threaded();

// The memory that the process may use: the machine's, or less if a cgroup says so.
std::uint64_t memory_limit();

// Whether `test` holds for an open descriptor. It may be asked about closed ones too.
bool any_descriptor(FunctionRef<bool(int)> test);

// One line of /proc/self/maps.
struct KernelMapping {
  Extent range;
  bool is_shared = false;
  int protection = 0;
  std::uint64_t offset = 0;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  const char* path = "";
};
Status for_each_mapping(FunctionRef<Status(const KernelMapping&)> visit);
// A much quicker question, which Linux answers from 6.11. It is true if it cannot tell.
bool may_have_shared_mapping(std::uint64_t inode);

// Holds back signals, but for those that a fault raises, while it lives.
class SignalBlock {
 public:
  SignalBlock();
  SignalBlock(const SignalBlock&) = delete;
  SignalBlock& operator=(const SignalBlock&) = delete;
  ~SignalBlock();

 private:
  std::uint64_t previous_ = 0;
};

}  // namespace snapshot::os
