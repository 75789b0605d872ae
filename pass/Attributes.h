// Takes back what the optimizer learned about a function before it called the
// runtime. LTO would otherwise drop or move marks on the strength of it.
#pragma once

#include "llvm/IR/Attributes.h"

namespace llvm {
class Function;
} // namespace llvm

namespace snapshot {

/// \p Attributes without those that a call to the runtime makes untrue.
llvm::AttributeList withoutPromises(llvm::AttributeList Attributes,
                                    llvm::LLVMContext &Context);

/// Removes them from \p F, from calls of it, and so on from its callers.
void forgetPromises(llvm::Function &F);

} // namespace snapshot
