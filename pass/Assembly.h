// Marks what inline assembly writes.
#pragma once

namespace llvm {
class CallBase;
} // namespace llvm

namespace snapshot {

class Marker;

/// Marks the memory outputs of \p Call. Its other pointers escape.
void markAssembly(llvm::CallBase &Call, Marker &Marks);

} // namespace snapshot
