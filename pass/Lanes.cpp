#include "Lanes.h"

#include "Compat.h"
#include "Marker.h"

#include "llvm/Transforms/Utils/BasicBlockUtils.h"

using namespace llvm;

namespace snapshot {

unsigned laneCount(const Value *Vector) {
  return cast<FixedVectorType>(Vector->getType())->getNumElements();
}

static Value *bitsOf(IRBuilderBase &B, Value *Mask) {
  return B.CreateBitCast(Mask, B.getIntNTy(laneCount(Mask)));
}

static bool isScalable(const Value *Vector) {
  return isa<ScalableVectorType>(Vector->getType());
}

static Value *countLanes(IRBuilderBase &B, const Value *Vector) {
  return B.CreateElementCount(
      B.getInt64Ty(), cast<VectorType>(Vector->getType())->getElementCount());
}

/// Emits \p Body for each lane of \p Vector: in a loop, if that is scalable.
static void forEachLane(IRBuilderBase &B, const Value *Vector,
                        function_ref<void(Value *Lane)> Body) {
  const DebugLoc Location = B.getCurrentDebugLocation();
  const auto EmitBefore = [&](Instruction *Next, Value *Lane) {
    B.SetInsertPoint(Next);
    B.SetCurrentDebugLocation(Location);
    Body(Lane);
  };
  Instruction *Next = &*B.GetInsertPoint();
  if (isScalable(Vector)) {
    const auto [Inside, Lane] = SplitBlockAndInsertSimpleForLoop(
        countLanes(B, Vector), compat::position(Next));
    return EmitBefore(Inside, Lane);
  }
  for (const unsigned Lane : seq(laneCount(Vector)))
    EmitBefore(Next, B.getInt64(Lane));
}

static void markIfEnabled(IRBuilderBase &B, Value *Pointer, Value *Mask,
                          Value *Lane, uint64_t LaneSize, Marker &Marks) {
  Marks.mark(B, Pointer,
             B.CreateSelect(B.CreateExtractElement(Mask, Lane),
                            Marks.bytes(LaneSize), Marks.bytes(0)));
}

/// A scalable mask does not fit in an integer. But most have every lane
/// enabled, and the runtime joins the marks of the others.
static void markScalableLanes(IRBuilderBase &B, Value *Pointer, Value *Mask,
                              uint64_t LaneSize, Marker &Marks) {
  Value *IsFull = B.CreateAndReduce(Mask);
  Value *Whole = B.CreateMul(countLanes(B, Mask), Marks.bytes(LaneSize));
  Marks.mark(B, Pointer, B.CreateSelect(IsFull, Whole, Marks.bytes(0)));
  enterIf(B, B.CreateNot(IsFull));
  forEachLane(B, Mask, [&](Value *Lane) {
    Value *Offset = B.CreateMul(Lane, Marks.bytes(LaneSize));
    markIfEnabled(B, B.CreatePtrAdd(Pointer, Offset), Mask, Lane, LaneSize,
                  Marks);
  });
}

static Value *countEnabled(IRBuilderBase &B, Value *Mask) {
  if (!isScalable(Mask))
    return B.CreateUnaryIntrinsic(Intrinsic::ctpop, bitsOf(B, Mask));
  return B.CreateAddReduce(
      B.CreateZExt(Mask, Mask->getType()->getWithNewBitWidth(16)));
}

void markMasked(Instruction &I, Value *Pointer, Emitter Mask, uint64_t LaneSize,
                Marker &Marks) {
  if (!Marks.needsMark(I, Pointer))
    return;
  emitAfter(I, [&](IRBuilderBase &B) {
    Marks.enterIfManaged(B, Pointer);
    Value *Enabled = Mask(B);
    if (isScalable(Enabled))
      return markScalableLanes(B, Pointer, Enabled, LaneSize, Marks);
    Value *Bits = bitsOf(B, Enabled);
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
    Value *Count = countEnabled(B, Mask);
    Marks.mark(B, Pointer,
               B.CreateMul(B.CreateZExtOrTrunc(Count, B.getInt64Ty()),
                           Marks.bytes(LaneSize)));
  });
}

void markScattered(Instruction &I, Emitter Pointers, Emitter Mask,
                   uint64_t LaneSize, Marker &Marks) {
  emitAfter(I, [&](IRBuilderBase &B) {
    // The pointer of a disabled lane may be poison.
    Value *Addresses = B.CreateFreeze(Pointers(B));
    Value *Enabled = Mask(B);
    forEachLane(B, Enabled, [&](Value *Lane) {
      Value *Pointer = B.CreateExtractElement(Addresses, Lane);
      Marks.enterIfManaged(B, Pointer);
      markIfEnabled(B, Pointer, Enabled, Lane, LaneSize, Marks);
    });
  });
}

} // namespace snapshot
