// Marks what intrinsics write.
#pragma once

namespace llvm {
class IntrinsicInst;
} // namespace llvm

namespace snapshot {

class Marker;

/// Returns false, and does nothing, if what \p Call writes is not known.
bool markIntrinsic(llvm::IntrinsicInst &Call, Marker &Marks);

} // namespace snapshot
