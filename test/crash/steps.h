// Random steps that scenarios are made of.
#pragma once

#include <cstdint>

#include "program.h"

namespace snapshot::crash {

// A few stores of every alignment, some across sectors and pages, and some over the last ones.
void update(Program& program);

// Stores to about `length` bytes, in runs with gaps between them.
void update_widely(Program& program, std::uint64_t length);

// Any one step that changes the bytes or the length, and commits nothing.
void change(Program& program);

// Any one step at all that leaves the file open.
void take_any_step(Program& program);

}  // namespace snapshot::crash
