#include "Stores.h"

#include "LoopAnalyses.h"
#include "Marker.h"
#include "abi/abi.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace snapshot {
namespace {

/// How far from a group's first store another may begin.
constexpr int64_t GroupReach = abi::check_reach;

/// A write of a small, constant size.
struct Store {
  Value *Pointer;
  int64_t Size;
};

/// An address, as something opaque that neighbours have in common plus a
/// constant.
struct Place {
  const void *Base;
  int64_t Offset;
};

/// Builds the groups of one block at a time.
class Grouper {
public:
  Grouper(SmallVectorImpl<StoreGroup> &Groups, const LoopAnalyses *Analyses)
      : Groups(Groups), Analyses(Analyses) {}

  void add(Instruction &I, const Store &S);
  void closeAll() { Open.clear(); }

private:
  Place placeOf(const Instruction &I, Value *Pointer) const;

  struct OpenGroup {
    size_t Index;
    int64_t Offset; ///< Of the group's pointer from the base.
  };

  SmallVectorImpl<StoreGroup> &Groups;
  const LoopAnalyses *Analyses;
  SmallDenseMap<const void *, OpenGroup, 8> Open;
};

} // namespace

static int64_t constantTerm(const SCEV *S) {
  if (const auto *Constant = dyn_cast<SCEVConstant>(S))
    return Constant->getAPInt().getSExtValue();
  // A sum has its constant first, and a recurrence its start.
  if (isa<SCEVAddExpr, SCEVAddRecExpr>(S))
    return constantTerm(S->operands().front());
  return 0;
}

Place Grouper::placeOf(const Instruction &I, Value *Pointer) const {
  // An unrolled loop hides its constants in the indices.
  if (Analyses && Analyses->Loops.getLoopFor(I.getParent())) {
    ScalarEvolution &SE = Analyses->Evolution;
    const SCEV *Address = SE.getSCEV(Pointer);
    const int64_t Offset = constantTerm(Address);
    const SCEV *Back = SE.getConstant(-APInt(64, Offset));
    return {SE.getAddExpr(Address, Back), Offset};
  }
  APInt Offset(64, 0);
  const Value *Base = Pointer->stripAndAccumulateConstantOffsets(
      I.getDataLayout(), Offset, /*AllowNonInbounds=*/true);
  return {Base, Offset.getSExtValue()};
}

/// Adds \p New to \p Spans, joined with those that it touches.
static void insertSpan(SmallVectorImpl<Span> &Spans, Span New) {
  auto *First = find_if(Spans, [&](Span S) { return S.End >= New.Begin; });
  auto *Last = First;
  for (; Last != Spans.end() && Last->Begin <= New.End; ++Last)
    New = {std::min(New.Begin, Last->Begin), std::max(New.End, Last->End)};
  Spans.insert(Spans.erase(First, Last), New);
}

void Grouper::add(Instruction &I, const Store &S) {
  const Place Where = placeOf(I, S.Pointer);
  if (auto Found = Open.find(Where.Base); Found != Open.end()) {
    int64_t Distance = 0;
    if (!SubOverflow(Where.Offset, Found->second.Offset, Distance) &&
        -GroupReach < Distance && Distance < GroupReach) {
      StoreGroup &Group = Groups[Found->second.Index];
      Group.Last = &I;
      insertSpan(Group.Spans, {Distance, Distance + S.Size});
      return;
    }
  }
  Open[Where.Base] = {Groups.size(), Where.Offset};
  Groups.push_back({S.Pointer, &I, {{0, S.Size}}});
}

static std::optional<Store> asStore(Instruction &I) {
  if (auto *S = dyn_cast<StoreInst>(&I);
      S && !S->isAtomic() && !S->getValueOperand()->getType()->isScalableTy())
    return Store{S->getPointerOperand(),
                 int64_t(I.getDataLayout().getTypeStoreSize(
                     S->getValueOperand()->getType()))};
  if (auto *Copy = dyn_cast<MemIntrinsic>(&I))
    if (auto *Length = dyn_cast<ConstantInt>(Copy->getLength()))
      if (Length->getValue().ult(abi::long_write))
        return Store{Copy->getRawDest(), int64_t(Length->getZExtValue())};
  return std::nullopt;
}

bool isBarrier(const Instruction &I) {
  // Volatile accesses are how programs talk to signal handlers, and how old
  // ones talk to threads.
  if (I.isAtomic() || I.isVolatile())
    return true;
  if (const auto *Call = dyn_cast<IntrinsicInst>(&I))
    return Call->mayHaveSideEffects() && !Call->isAssumeLikeIntrinsic() &&
           !(Call->onlyAccessesInaccessibleMemOrArgMem() && Call->willReturn());
  return isa<CallBase>(I);
}

bool mayWrite(const Instruction &I) {
  if (const auto *Call = dyn_cast<IntrinsicInst>(&I);
      Call && Call->isAssumeLikeIntrinsic())
    return false;
  if (const auto *Call = dyn_cast<CallBase>(&I);
      Call && Call->onlyAccessesInaccessibleMemory())
    return false;
  return I.mayWriteToMemory() && !isa<LoadInst, FenceInst>(I);
}

Writes findWrites(ArrayRef<BasicBlock *> Blocks, StoreTest Wanted,
                  const LoopAnalyses *Analyses) {
  Writes Found;
  Grouper Stores(Found.Groups, Analyses);
  for (BasicBlock *Block : Blocks) {
    for (Instruction &I : *Block) {
      const bool Barrier = isBarrier(I);
      if (Barrier)
        Stores.closeAll();
      if (const std::optional<Store> S = asStore(I)) {
        if (S->Size != 0 && Wanted(I, S->Pointer))
          Stores.add(I, *S);
      } else if (mayWrite(I)) {
        Found.Others.push_back(&I);
      }
      if (Barrier)
        Stores.closeAll();
    }
    Stores.closeAll();
  }
  return Found;
}

void markGroup(const StoreGroup &Group, Marker &Marks) {
  emitAfter(*Group.Last, [&](IRBuilderBase &B) {
    if (Group.Spans.back().End > GroupReach)
      Marks.enterIfReaches(B, Group.Pointer);
    else
      Marks.enterIfManaged(B, Group.Pointer);
    for (const Span S : Group.Spans) {
      Value *Begin = Group.Pointer;
      if (S.Begin != 0)
        Begin = B.CreatePtrAdd(Begin, B.getInt64(S.Begin));
      Marks.mark(B, Begin, Marks.bytes(S.End - S.Begin));
    }
  });
}

} // namespace snapshot
