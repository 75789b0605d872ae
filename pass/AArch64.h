// What is particular to AArch64.
#pragma once

#include "Processor.h"

namespace snapshot::aarch64 {

extern const Processor Description;

/// Announces the atomic writes that \p F makes with an exclusive load and an
/// exclusive store. Returns whether there were any. The stores are marked
/// later, as other intrinsics are.
bool announceExclusivePairs(llvm::Function &F, Marker &Marks);

} // namespace snapshot::aarch64
