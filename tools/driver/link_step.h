// Tells whether a clang command links, and what. Libraries count as inputs, so adding them to a
// command that does not link (`-v` alone, a precompiled header) would make it try to.
#pragma once

#include "process.h"

namespace snapshot::driver {

enum class LinkStep {
  none,     // Nothing is linked, or only objects into one object (-r).
  dynamic,  // A shared library, or a program that can load one.
  static_program,
};

LinkStep link_step_of(const Arguments& clang_command);

}  // namespace snapshot::driver
