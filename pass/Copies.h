// Leaves copies of unknown length to the runtime. The alternative, a check here
// and a call of libc, is checked and marked a second time by the wrappers.
#pragma once

namespace llvm {
class Function;
class Instruction;
class Module;
} // namespace llvm

namespace snapshot {

class Marker;

/// Whether a later pass has a use for the memory intrinsics of \p M: a
/// sanitizer checks them, and LTO may yet find that a length is constant.
bool needsIntrinsics(const llvm::Module &M);

/// Whether \p I is a copy that delegateCopies() replaces, and so needs no mark.
bool isDelegated(const llvm::Instruction &I, const Marker &Marks);

/// Comes after the marks, since to them a call would be a barrier.
void delegateCopies(llvm::Function &F, Marker &Marks);

} // namespace snapshot
