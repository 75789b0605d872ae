// Says where in its source a running program is.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "process.h"

namespace snapshot::command {

// The place of the call that returns to `address` in `process`: "/src/bank.c:41", with
// the places that it was inlined at. Without debug information, the program or library and the
// address in that.
std::string place_of_call(const Waiter& waiter, pid_t process, std::uint64_t address);

}  // namespace snapshot::command
