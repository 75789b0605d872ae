// One call of a function in abi/calls.def, as its handler sees it.
#pragma once

#include <cerrno>

#include "base/function_ref.h"
#include "base/status.h"

namespace snapshot::api {

template <class Result>
struct Call {
  // Makes the call as the program did. No lock may be held, since it can come back in through a
  // sanitizer's stand-in and then the wrappers.
  FunctionRef<Result()> forward;
  bool is_instrumented;
  const void* caller;
};

// Returns as libc does: `value`, or -1 with errno set.
template <class Result = int>
Result result_of(Status status, Result value = 0) {
  if (status.is_ok()) [[likely]] {
    return value;
  }
  errno = status.code();
  return -1;
}

}  // namespace snapshot::api
