// Runs other programs, with no shell in between.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace snapshot::driver {

using Arguments = std::vector<std::string>;

// Runs `command`, and returns what it wrote to standard output and error if it succeeded.
// Throws if it cannot be started.
std::optional<std::string> output_of(Arguments command);

// Replaces this process with `command`, or throws.
[[noreturn]] void become(Arguments command);

}  // namespace snapshot::driver
