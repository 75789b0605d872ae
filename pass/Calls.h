// Handles calls: marks what the callee is known to write, and reports the other
// pointers that it is handed to the runtime.
#pragma once

namespace llvm {
class CallBase;
} // namespace llvm

namespace snapshot {

class Marker;

void instrumentCall(llvm::CallBase &Call, Marker &Marks);

} // namespace snapshot
