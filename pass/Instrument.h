// The pass as a whole.
#pragma once

#include "llvm/IR/PassManager.h"

namespace snapshot {

/// Makes each write of \p M that may reach a mapping known to the runtime.
/// \p Optimize spends time on making that cheap in loops.
void instrumentModule(llvm::Module &M, llvm::FunctionAnalysisManager &Manager,
                      bool Optimize);

} // namespace snapshot
