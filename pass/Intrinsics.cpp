#include "Intrinsics.h"

#include "Marker.h"

#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace snapshot {

bool markIntrinsic(IntrinsicInst &Call, Marker &Marks) {
  if (auto *Copy = dyn_cast<MemIntrinsic>(&Call)) {
    if (Marks.needsMark(Call, Copy->getRawDest()))
      Marks.markCopy(Call, Copy->getRawDest(), Copy->getLength());
    return true;
  }
  return Call.isAssumeLikeIntrinsic();
}

} // namespace snapshot
