#pragma once

namespace snapshot::api {

// Looks up the functions that calls are forwarded to. A call that comes earlier looks up its own,
// but a signal handler must not have to.
void find_originals();

// Whether the calls of code that is not instrumented reach the runtime.
bool are_calls_wrapped();

}  // namespace snapshot::api
