// Sends the calls that the runtime stands in for to their __snapshot_ names.
#pragma once

namespace llvm {
class Module;
} // namespace llvm

namespace snapshot {

void redirectCalls(llvm::Module &M);

} // namespace snapshot
