// Runs a script, with a new process after each crash. At the end it crashes, and opens the file
// once more.
#pragma once

#include <string>

#include "script.h"

namespace snapshot::test {

struct Outcome {
  std::string mismatch;     // Empty if the runtime agreed with the model throughout.
  bool has_struck = false;  // Whether the fault's call came.
  bool has_failed = false;  // Whether the program got an error.
};

Outcome play(const Script& script, const Conditions& conditions);

}  // namespace snapshot::test
