// The two ways in to each handler: __snapshot_NAME for instrumented code, and
// __snapshot_wrapped_NAME for the wrappers. The copies that the compiler makes have a quicker one.

#include "api/entries.h"

#include <dlfcn.h>

#include "abi/abi.h"
#include "abi/wrapped.h"
#include "api/handlers.h"
#include "api/short_writes.h"

namespace snapshot::api {
namespace {

// What the program would have called, unless that is the wrapper.
void* find_original(const char* name) {
  return __snapshot_find_unwrapped != nullptr ? __snapshot_find_unwrapped(name)
                                              : abi::find_function(RTLD_DEFAULT, name);
}

#define SNAPSHOT_CALL(result, name, handler, parameters, arguments) \
  constinit abi::Original<result parameters, find_original> original_##name(#name);
#include "abi/calls.def"

// `handled` is the way through the handler. Every call here is a jump, so there is no frame.
template <auto& original, auto handled, class Source>
[[gnu::flatten]] void write_and_mark(void* to, Source from, std::size_t length) {
  if (length > short_write) [[unlikely]] {
    auto* function = original.if_found();
    if (function == nullptr || abi::may_be_managed(to, length)) [[unlikely]] {
      function = handled;
    }
    function(to, from, length);
  } else if (abi::may_be_managed(to)) [[unlikely]] {
    write_short(to, from, length);
    __snapshot_store(to, length);
  } else {
    write_short(to, from, length);
  }
}

}  // namespace

void find_originals() {
#define SNAPSHOT_CALL(result, name, handler, parameters, arguments) original_##name.get();
#include "abi/calls.def"
}

bool are_calls_wrapped() {
  return abi::find_function(RTLD_DEFAULT, "write") != reinterpret_cast<void*>(original_write.get());
}

}  // namespace snapshot::api

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SNAPSHOT_CALL(result, name, handler, parameters, arguments)                             \
  extern "C" [[gnu::visibility("default")]] result __snapshot_##name parameters {               \
    using namespace snapshot::api;                                                              \
    const auto forward = [&] { return original_##name.get() arguments; };                       \
    return snapshot::api::handler(                                                              \
        Call<result>{forward, true, __builtin_return_address(0)} SNAPSHOT_AND arguments);       \
  }                                                                                             \
  extern "C" result __snapshot_wrapped_##name(result(*original) parameters,                     \
                                              const void* caller SNAPSHOT_AND parameters) {     \
    using namespace snapshot::api;                                                              \
    const auto forward = [&] { return original arguments; };                                    \
    return snapshot::api::handler(Call<result>{forward, false, caller} SNAPSHOT_AND arguments); \
  }
// NOLINTEND(bugprone-macro-parentheses)
#include "abi/calls.def"

using namespace snapshot;

void __snapshot_copy(void* to, const void* from, std::size_t length) noexcept {
  api::write_and_mark<api::original_memcpy, __snapshot_memcpy>(to, from, length);
}

void __snapshot_move(void* to, const void* from, std::size_t length) noexcept {
  api::write_and_mark<api::original_memmove, __snapshot_memmove>(to, from, length);
}

void __snapshot_fill(void* to, int byte, std::size_t length) noexcept {
  api::write_and_mark<api::original_memset, __snapshot_memset>(to, byte, length);
}
