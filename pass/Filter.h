// Tells which pointers cannot lead into a mapping.
#pragma once

#include "llvm/ADT/DenseMap.h"

namespace llvm {
class Value;
} // namespace llvm

namespace snapshot {

class Filter {
public:
  /// False if \p Pointer, or each pointer of a vector, is certain to lead to a
  /// stack slot, a global, a thread-local or another address space. What an
  /// allocator returns may be in a mapping.
  bool mayBeManaged(const llvm::Value *Pointer);

private:
  llvm::DenseMap<const llvm::Value *, bool> Answers;
};

} // namespace snapshot
