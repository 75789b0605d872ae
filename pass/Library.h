// Marks what a call of a known library function writes.
#pragma once

namespace llvm {
class CallBase;
class Module;
} // namespace llvm

namespace snapshot {

class Marker;

/// libc++ writes a string to a stream by a virtual call in its headers. This
/// notes that the call only reads the string, and must run before the
/// optimizer. Returns whether there was such a call.
bool annotateStreamWrites(llvm::Module &M);

/// Returns false, and does nothing, if \p Call is not of one in KnownCalls.cpp.
bool markLibraryCall(llvm::CallBase &Call, Marker &Marks);

} // namespace snapshot
