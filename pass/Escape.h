// Tells the runtime of pointers that go to code which may write unseen.
#pragma once

#include "llvm/ADT/ArrayRef.h"

namespace llvm {
class CallBase;
} // namespace llvm

namespace snapshot {

class Marker;

/// Reports those of the arguments \p Indices through which \p Call may write to
/// a mapping: before it, for a commit during the call, and again afterwards.
void escapeArguments(llvm::CallBase &Call, llvm::ArrayRef<unsigned> Indices,
                     Marker &Marks);

} // namespace snapshot
