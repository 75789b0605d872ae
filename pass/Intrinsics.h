// Marks what intrinsics write.
#pragma once

namespace llvm {
class Instruction;
class IntrinsicInst;
class Value;
} // namespace llvm

namespace snapshot {

class Marker;

/// Returns false, and does nothing, if what \p Call writes is not known.
bool markIntrinsic(llvm::IntrinsicInst &Call, Marker &Marks);

/// Marks the va_list that is the first operand of \p I.
void markVaList(llvm::Instruction &I, Marker &Marks);

/// The pointer, or vector of them, that a store, a masked store or a memory
/// intrinsic writes through. Null for any other instruction.
llvm::Value *destinationOf(const llvm::Instruction &I);

} // namespace snapshot
