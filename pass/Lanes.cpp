#include "Lanes.h"

#include "Marker.h"

using namespace llvm;

namespace snapshot {

unsigned laneCount(const Value *Vector) {
  return cast<FixedVectorType>(Vector->getType())->getNumElements();
}

static Value *bitsOf(IRBuilderBase &B, Value *Mask) {
  return B.CreateBitCast(Mask, B.getIntNTy(laneCount(Mask)));
}

void markMasked(Instruction &I, Value *Pointer, Emitter Mask, uint64_t LaneSize,
                Marker &Marks) {
  if (!Marks.needsMark(I, Pointer))
    return;
  emitAfter(I, [&](IRBuilderBase &B) {
    Marks.enterIfManaged(B, Pointer);
    Value *Bits = bitsOf(B, Mask(B));
    const unsigned Lanes = Bits->getType()->getIntegerBitWidth();
    for (unsigned First = 0; First < Lanes; First += 64) {
      if (First != 0) {
        Pointer = B.CreatePtrAdd(Pointer, Marks.bytes(64 * LaneSize));
        Bits = B.CreateLShr(Bits, 64);
      }
      Marks.callRuntime(B, "__snapshot_store_lanes", B.getVoidTy(),
                        {Pointer, B.CreateZExtOrTrunc(Bits, B.getInt64Ty()),
                         Marks.bytes(LaneSize)});
    }
  });
}

void markCompressed(Instruction &I, Value *Pointer, Value *Mask,
                    uint64_t LaneSize, Marker &Marks) {
  if (!Marks.needsMark(I, Pointer))
    return;
  emitAfter(I, [&](IRBuilderBase &B) {
    Marks.enterIfManaged(B, Pointer);
    Value *Count = B.CreateUnaryIntrinsic(Intrinsic::ctpop, bitsOf(B, Mask));
    Marks.mark(B, Pointer,
               B.CreateMul(B.CreateZExtOrTrunc(Count, B.getInt64Ty()),
                           Marks.bytes(LaneSize)));
  });
}

void markScattered(Instruction &I, Emitter Pointers, Emitter Mask,
                   unsigned Lanes, uint64_t LaneSize, Marker &Marks) {
  emitAfter(I, [&](IRBuilderBase &After) {
    // The pointer of a disabled lane may be poison.
    Value *Addresses = After.CreateFreeze(Pointers(After));
    Value *Enabled = Mask(After);
    Instruction *Next = &*After.GetInsertPoint();
    for (unsigned Lane = 0; Lane != Lanes; ++Lane) {
      IRBuilder<> B(Next);
      B.SetCurrentDebugLocation(I.getDebugLoc());
      Value *Pointer = B.CreateExtractElement(Addresses, Lane);
      Marks.enterIfManaged(B, Pointer);
      Marks.mark(B, Pointer,
                 B.CreateSelect(B.CreateExtractElement(Enabled, Lane),
                                Marks.bytes(LaneSize), Marks.bytes(0)));
    }
  });
}

} // namespace snapshot
