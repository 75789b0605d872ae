// What the wrappers and the runtime agree on. The two are always of one release.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>

// The types in calls.def, without the headers that declare its functions.
#include <bits/types/FILE.h>
struct iovec;
struct stat;
struct statx;
struct timespec;

#define SNAPSHOT_UNPACK(...) __VA_ARGS__

extern "C" {

// `original` is the function that the wrapper stands in for.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define SNAPSHOT_CALL(result, name, handler, parameters, arguments) \
  [[gnu::visibility("default")]] result __snapshot_wrapped_##name(  \
      result(*original) parameters, const void* caller, SNAPSHOT_UNPACK parameters);
// NOLINTEND(bugprone-macro-parentheses)
#include "abi/calls.def"

// The wrappers define this: the function that `name` would be if they were not loaded.
[[gnu::weak, gnu::visibility("default")]] void* __snapshot_find_unwrapped(const char* name);

// The linker's marks round the code of the library that uses them.
[[gnu::visibility("hidden")]] extern const char __ehdr_start[];
[[gnu::visibility("hidden")]] extern const char _etext[];
}

namespace snapshot::abi {

static inline bool is_in_this_library(const void* code) {
  return code >= __ehdr_start && code < _etext;
}

// A function of libc's, looked up at its first use, which may come before any constructor.
template <class Signature, void* (*find)(const char*)>
class Original {
 public:
  constexpr explicit Original(const char* name) : name_(name) {}

  // Null until the first get().
  [[nodiscard]] Signature* if_found() const { return function_.load(std::memory_order_relaxed); }

  Signature* get() {
    Signature* function = if_found();
    return function != nullptr ? function : look_up();
  }

 private:
  [[gnu::noinline, gnu::cold]] Signature* look_up() {
    const int saved_errno = errno;
    function_ = reinterpret_cast<Signature*>(find(name_));
    errno = saved_errno;
    return function_;
  }

  const char* name_;
  std::atomic<Signature*> function_ = nullptr;
};

}  // namespace snapshot::abi
