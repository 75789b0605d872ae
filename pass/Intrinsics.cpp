#include "Intrinsics.h"

#include "Compat.h"
#include "Copies.h"
#include "Lanes.h"
#include "Marker.h"

#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace snapshot {

Value *destinationOf(const Instruction &I) {
  if (isa<StoreInst>(I))
    return I.getOperand(StoreInst::getPointerOperandIndex());
  const auto *Call = dyn_cast<IntrinsicInst>(&I);
  if (!Call)
    return nullptr;
  if (const auto *Copy = dyn_cast<AnyMemIntrinsic>(Call))
    return Copy->getRawDest();
  switch (Call->getIntrinsicID()) {
  case Intrinsic::masked_store:
  case Intrinsic::masked_scatter:
  case Intrinsic::masked_compressstore:
    return Call->getArgOperand(1);
  default:
    return nullptr;
  }
}

static bool markVectorStore(IntrinsicInst &Call, Value *Pointer,
                            Marker &Marks) {
  Value *Stored = Call.getArgOperand(0);
  Type *Lane = Stored->getType()->getScalarType();
  if (!Call.getDataLayout().typeSizeEqualsStoreSize(Lane))
    return false;
  const uint64_t LaneSize = Marks.sizeOf(Lane);
  const auto Mask = [&](IRBuilderBase &) {
    return Call.getArgOperand(compat::MaskOperand);
  };

  if (Call.getIntrinsicID() == Intrinsic::masked_store)
    markMasked(Call, Pointer, Mask, LaneSize, Marks);
  else if (Call.getIntrinsicID() == Intrinsic::masked_compressstore)
    markCompressed(Call, Pointer, Call.getArgOperand(2), LaneSize, Marks);
  else if (Marks.needsMark(Call, Pointer))
    markScattered(
        Call, [&](IRBuilderBase &) { return Pointer; }, Mask, LaneSize, Marks);
  return true;
}

void markVaList(Instruction &I, Marker &Marks) {
  Value *List = I.getOperand(0);
  if (Marks.needsMark(I, List))
    Marks.markAfter(
        I, List, Marks.bytes(Marks.processor().VaListSize(*I.getFunction())));
}

bool markIntrinsic(IntrinsicInst &Call, Marker &Marks) {
  if (Value *Pointer = destinationOf(Call)) {
    auto *Copy = dyn_cast<AnyMemIntrinsic>(&Call);
    if (!Copy)
      return markVectorStore(Call, Pointer, Marks);
    if (Marks.needsMark(Call, Pointer) && !isDelegated(Call, Marks))
      Marks.markCopy(Call, Pointer, Copy->getLength());
    return true;
  }

  switch (Call.getIntrinsicID()) {
  case Intrinsic::vastart:
  case Intrinsic::vacopy:
    markVaList(Call, Marks);
    return true;
  case Intrinsic::experimental_vector_histogram_add:
    markScattered(
        Call, [&](IRBuilderBase &) { return Call.getArgOperand(0); },
        [&](IRBuilderBase &) { return Call.getArgOperand(2); },
        Marks.sizeOf(Call.getArgOperand(1)->getType()), Marks);
    return true;
  case Intrinsic::vaend:
  case Intrinsic::prefetch:
  case Intrinsic::stackrestore:
  case Intrinsic::clear_cache:
    return true;
  default:
    return Call.getCalledFunction()->getName().starts_with("llvm.coro.") ||
           Marks.processor().MarkIntrinsic(Call, Marks);
  }
}

} // namespace snapshot
