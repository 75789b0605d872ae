// What is particular to x86-64.
#pragma once

#include "Processor.h"

namespace snapshot::x86 {

extern const Processor Description;

} // namespace snapshot::x86
