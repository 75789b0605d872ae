// Finds a function's writes, and gathers plain stores that can share a mark.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <cstdint>

namespace llvm {
class BasicBlock;
class Instruction;
class Value;
} // namespace llvm

namespace snapshot {

class LoopAnalyses;
class Marker;

/// Bytes at a fixed distance from a pointer.
struct Span {
  int64_t Begin;
  int64_t End;
};

/// Stores of one block that lie close together, with no barrier between them.
struct StoreGroup {
  llvm::Value *Pointer;    ///< Where the first of them writes.
  llvm::Instruction *Last; ///< The mark follows this one.
  /// What they write, from Pointer: in order, and with gaps between.
  llvm::SmallVector<Span, 2> Spans;
};

struct Writes {
  llvm::SmallVector<StoreGroup, 8> Groups;
  /// Atomics, calls and stores of scalable vectors, which are handled one by
  /// one.
  llvm::SmallVector<llvm::Instruction *, 16> Others;
};

/// Whether a commit, of this thread or of one that it talks to, may follow from
/// \p I. No mark moves past such an instruction.
bool isBarrier(const llvm::Instruction &I);

/// Whether \p I may change memory that the program can see.
bool mayWrite(const llvm::Instruction &I);

/// Says whether a store through a pointer is to be in a group.
using StoreTest =
    llvm::function_ref<bool(const llvm::Instruction &, const llvm::Value *)>;

/// Collects the writes of \p Blocks. \p Analyses may be null.
Writes findWrites(llvm::ArrayRef<llvm::BasicBlock *> Blocks, StoreTest Wanted,
                  const LoopAnalyses *Analyses);

void markGroup(const StoreGroup &Group, Marker &Marks);

} // namespace snapshot
