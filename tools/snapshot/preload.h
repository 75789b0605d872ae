// Puts Snapshot into a program that was built without it.
#pragma once

#include <string>
#include <vector>

#include "process.h"

namespace snapshot::command {

// The variables that make `program` manage the files that match `globs`, whatever folder it changes
// to. Throws if the loader would leave Snapshot out of it.
Variables variables_to_protect(const std::string& program, const std::vector<std::string>& globs);

}  // namespace snapshot::command
