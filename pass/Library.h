// Marks what a call of a known library function writes.
#pragma once

namespace llvm {
class CallBase;
} // namespace llvm

namespace snapshot {

class Marker;

/// Returns false, and does nothing, if \p Call is not of one in KnownCalls.cpp.
bool markLibraryCall(llvm::CallBase &Call, Marker &Marks);

} // namespace snapshot
