// Which functions are instrumented, and how a caller can tell.
#pragma once

#include <vector>

namespace llvm {
class CallBase;
class Function;
class GlobalIFunc;
class Module;
} // namespace llvm

namespace snapshot {

/// Finds the functions that are opted out, and keeps the inliner from mixing
/// their stores with those of others. Runs before the optimizer. Returns
/// whether there were any.
bool isolateOptedOut(llvm::Module &M);

/// Returns the functions that are yet to be instrumented, and labels them so
/// that callers, the runtime and a second run of the pass recognise them.
std::vector<llvm::Function *> claimFunctions(llvm::Module &M);

/// Null if \p Call is not of an ifunc that its own module defines.
const llvm::GlobalIFunc *calledIFunc(const llvm::CallBase &Call);

/// Whether \p Call is certain to reach instrumented code or the runtime.
bool marksItsOwnWrites(const llvm::CallBase &Call);

} // namespace snapshot
