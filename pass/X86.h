// What is particular to x86-64.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace llvm {
class Function;
class IntrinsicInst;
} // namespace llvm

namespace snapshot {
class Marker;
} // namespace snapshot

namespace snapshot::x86 {

/// Returns false, and does nothing, if what \p Call writes is not known.
bool markIntrinsic(llvm::IntrinsicInst &Call, Marker &Marks);

/// Whether the assembly \p Text has an atomic instruction.
bool isAtomicAssembly(llvm::StringRef Text);

/// The size of a va_list in \p F.
uint64_t vaListSize(const llvm::Function &F);

} // namespace snapshot::x86
