// Tells whether a clang command links, and what. Libraries count as inputs, so adding them to a
// command that does not link (`-v` alone, a precompiled header) would make it try to.
#pragma once

#include <string_view>

#include "process.h"

namespace snapshot::driver {

struct LinkStep {
  enum class Kind {
    none,     // Nothing is linked, or only objects into one object (-r).
    dynamic,  // A shared library, or a program that can load one.
    static_program,
  };

  Kind kind = Kind::none;
  // The triplet of the processor that it is for. This is empty if that is the driver's own.
  std::string_view foreign = {};
};

LinkStep link_step_of(const Arguments& clang_command);

}  // namespace snapshot::driver
