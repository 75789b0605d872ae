// What the pass must know of the processor that a module is compiled for, which
// need not be the one that the compiler runs on.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

namespace llvm {
class Function;
class IntrinsicInst;
class Module;
} // namespace llvm

namespace snapshot {

class Marker;

struct Processor {
  /// Returns false, and does nothing, if what the call writes is not known.
  bool (*MarkIntrinsic)(llvm::IntrinsicInst &, Marker &);
  /// Whether this assembly has an atomic instruction.
  bool (*IsAtomicAssembly)(llvm::StringRef);
  /// The size of a va_list in this function.
  uint64_t (*VaListSize)(const llvm::Function &);
  /// The size of glibc's pthread_mutex_t. Its other objects that the pass knows
  /// have one size everywhere.
  unsigned MutexSize;
  /// The number of Linux's futex call.
  unsigned FutexCall;
};

const Processor &processorOf(const llvm::Module &M);

inline bool startsWithAny(llvm::StringRef Name,
                          llvm::ArrayRef<llvm::StringRef> Prefixes) {
  return any_of(Prefixes,
                [&](llvm::StringRef P) { return Name.starts_with(P); });
}

} // namespace snapshot
