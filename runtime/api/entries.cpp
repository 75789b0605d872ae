// The two ways in to each handler: __snapshot_NAME for instrumented code, and
// __snapshot_wrapped_NAME for the wrappers.

#include "api/entries.h"

#include <dlfcn.h>

#include "abi/wrapped.h"
#include "api/handlers.h"

namespace snapshot::api {
namespace {

// What the program would have called, unless that is the wrapper.
void* find_original(const char* name) {
  return __snapshot_find_unwrapped != nullptr ? __snapshot_find_unwrapped(name)
                                              : dlsym(RTLD_DEFAULT, name);
}

#define SNAPSHOT_CALL(result, name, handler, parameters, arguments) \
  constinit abi::Original<result parameters, find_original> original_##name(#name);
#include "abi/calls.def"

}  // namespace

void find_originals() {
#define SNAPSHOT_CALL(result, name, handler, parameters, arguments) original_##name.get();
#include "abi/calls.def"
}

}  // namespace snapshot::api

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SNAPSHOT_CALL(result, name, handler, parameters, arguments)                             \
  extern "C" [[gnu::visibility("default")]] result __snapshot_##name parameters {               \
    using namespace snapshot::api;                                                              \
    const auto forward = [&] { return original_##name.get() arguments; };                       \
    return snapshot::api::handler(Call<result>{forward, true, __builtin_return_address(0)},     \
                                  SNAPSHOT_UNPACK arguments);                                   \
  }                                                                                             \
  extern "C" result __snapshot_wrapped_##name(result(*original) parameters, const void* caller, \
                                              SNAPSHOT_UNPACK parameters) {                     \
    using namespace snapshot::api;                                                              \
    const auto forward = [&] { return original arguments; };                                    \
    return snapshot::api::handler(Call<result>{forward, false, caller},                         \
                                  SNAPSHOT_UNPACK arguments);                                   \
  }
// NOLINTEND(bugprone-macro-parentheses)
#include "abi/calls.def"
