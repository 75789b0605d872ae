// Marks the enabled lanes of vector stores. A mask is a vector of i1, whose
// length may be scalable.
#pragma once

#include "llvm/IR/IRBuilder.h"

namespace snapshot {

class Marker;

/// Emits a part of an instruction's mark where the mark goes.
using Emitter = llvm::function_ref<llvm::Value *(llvm::IRBuilderBase &)>;

/// For \p I, which writes lanes that lie side by side from \p Pointer on.
void markMasked(llvm::Instruction &I, llvm::Value *Pointer, Emitter Mask,
                uint64_t LaneSize, Marker &Marks);

/// For \p I, which packs the enabled lanes together at \p Pointer.
void markCompressed(llvm::Instruction &I, llvm::Value *Pointer,
                    llvm::Value *Mask, uint64_t LaneSize, Marker &Marks);

/// For \p I, which writes each lane of \p Mask through its own pointer.
void markScattered(llvm::Instruction &I, Emitter Pointers, Emitter Mask,
                   uint64_t LaneSize, Marker &Marks);

unsigned laneCount(const llvm::Value *Vector);

} // namespace snapshot
