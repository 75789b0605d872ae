#include "DenseLoops.h"

#include "Compat.h"
#include "LoopAnalyses.h"
#include "Marker.h"
#include "abi/abi.h"

#include "llvm/Analysis/CFG.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ScalarEvolutionExpressions.h"
#include "llvm/IR/Dominators.h"
#include "llvm/Transforms/Utils/ScalarEvolutionExpander.h"

using namespace llvm;

namespace snapshot {
namespace {

/// A pointer that moves by a constant, which may be 0, in each iteration.
struct Stride {
  const SCEV *Start;
  int64_t Step;
};

struct Exit {
  Instruction *Branch;
  unsigned Edge;
  Value *Last; ///< The group's pointer when it last stored.
};

/// What it takes to mark one group, with no more help from the analyses.
struct Plan {
  StoreGroup Group;
  Instruction *Entry; ///< The branch into the loop.
  Value *Start;
  int64_t Step;
  Value *Backedges; ///< Their count, if it is known and may be high.
  SmallVector<Exit, 2> Exits;
};

} // namespace

static std::optional<Stride> strideOf(Value *Pointer, const Loop &L,
                                      ScalarEvolution &SE) {
  const SCEV *Address = SE.getSCEV(Pointer);
  if (SE.isLoopInvariant(Address, &L))
    return Stride{Address, 0};
  const auto *Moving = dyn_cast<SCEVAddRecExpr>(Address);
  if (!Moving || Moving->getLoop() != &L)
    return std::nullopt;
  const auto *Step = dyn_cast<SCEVConstant>(Moving->getStepRecurrence(SE));
  if (!Step || !Step->getAPInt().isSignedIntN(32))
    return std::nullopt;
  return Stride{Moving->getStart(), Step->getAPInt().getSExtValue()};
}

/// Whether \p Early runs only before \p Late in an iteration of \p L. Dominance
/// is not enough: a goto can make a cycle through both that is not a loop.
static bool precedes(const BasicBlock *Early, const BasicBlock *Late,
                     const Loop &L, const DominatorTree &DT) {
  SmallVector<BasicBlock *, 4> Exits;
  L.getExitBlocks(Exits);
  SmallPtrSet<BasicBlock *, 4> Ends(Exits.begin(), Exits.end());
  Ends.insert(L.getHeader());
  return Early == L.getHeader() ||
         (DT.dominates(Early, Late) &&
          !isPotentiallyReachable(Late, Early, &Ends));
}

bool isDense(const StoreGroup &Group, LoopAnalyses &Analyses) {
  const BasicBlock *Block = Group.Last->getParent();
  const Loop *L = Analyses.Loops.getLoopFor(Block);
  const DominatorTree &DT = Analyses.Dominators;
  if (!L || !L->getLoopLatch() || !DT.dominates(Block, L->getLoopLatch()) ||
      L->hasNoExitBlocks() || !Analyses.isSelfContained(*L))
    return false;
  const std::optional<Stride> Moves =
      strideOf(Group.Pointer, *L, Analyses.Evolution);
  if (!Moves)
    return false;

  const int64_t Step = std::abs(Moves->Step);
  const auto Covers = [&](Span S) { return S.End - S.Begin >= Step; };
  const auto Tiles = [&](Span S) { return S.End - S.Begin == Step; };
  SmallVector<BasicBlock *, 4> Exiting;
  L->getExitingBlocks(Exiting);
  // Leaving before the first store must give an empty range.
  return all_of(Group.Spans, Covers) &&
         all_of(Exiting, [&](const BasicBlock *From) {
           return DT.dominates(Block, From) ||
                  (all_of(Group.Spans, Tiles) && precedes(From, Block, *L, DT));
         });
}

static Value *expandBackedges(const Loop &L, int64_t Step, ScalarEvolution &SE,
                              SCEVExpander &Expander, Instruction *Entry) {
  const SCEV *Count = SE.getBackedgeTakenCount(&L);
  if (Step == 0 || isa<SCEVCouldNotCompute>(Count) ||
      SE.getUnsignedRangeMax(Count).ult(abi::long_write / std::abs(Step)) ||
      !Expander.isSafeToExpandAt(Count, Entry))
    return nullptr;
  return Expander.expandCodeFor(Count, nullptr, Entry);
}

/// The value that \p P's pointer had one iteration ago.
static Value *previousPointer(const Plan &P, const Loop &L) {
  IRBuilder<> B(P.Entry);
  Value *BeforeStart = B.CreatePtrAdd(P.Start, B.getInt64(-P.Step));
  B.SetInsertPoint(L.getHeader(), L.getHeader()->begin());
  PHINode *Previous = B.CreatePHI(B.getPtrTy(), 2, "previous");
  for (BasicBlock *From : predecessors(L.getHeader()))
    Previous->addIncoming(L.contains(From) ? P.Group.Pointer : BeforeStart,
                          From);
  return Previous;
}

static std::optional<Plan> plan(const StoreGroup &Group,
                                LoopAnalyses &Analyses) {
  if (!isDense(Group, Analyses))
    return std::nullopt;
  const BasicBlock *Block = Group.Last->getParent();
  Loop &L = *Analyses.Loops.getLoopFor(Block);
  BasicBlock *Preheader = Analyses.preheaderOf(L);
  if (!Preheader)
    return std::nullopt;

  ScalarEvolution &SE = Analyses.Evolution;
  auto Expander =
      compat::makeExpander<SCEVExpander>(SE, Block->getDataLayout());
  Instruction *Entry = Preheader->getTerminator();
  const std::optional<Stride> Moves = strideOf(Group.Pointer, L, SE);
  if (!Moves || !Expander.isSafeToExpandAt(Moves->Start, Entry))
    return std::nullopt;
  Plan P{Group,
         Entry,
         Expander.expandCodeFor(Moves->Start, nullptr, Entry),
         Moves->Step,
         expandBackedges(L, Moves->Step, SE, Expander, Entry),
         {}};

  Value *Previous = nullptr;
  for (BasicBlock *From : L.blocks()) {
    Instruction *Branch = From->getTerminator();
    for (unsigned Edge = 0; Edge != Branch->getNumSuccessors(); ++Edge) {
      if (L.contains(Branch->getSuccessor(Edge)))
        continue;
      const bool HasStored = Analyses.Dominators.dominates(Block, From);
      if (!HasStored && !Previous)
        Previous = previousPointer(P, L);
      P.Exits.push_back({Branch, Edge, HasStored ? Group.Pointer : Previous});
    }
  }
  return P;
}

/// Calls \p Use with the address and length of what \p S covers while the
/// pointer goes from the start to \p Last.
static void withRange(IRBuilderBase &B, const Plan &P, Value *Last, Span S,
                      function_ref<void(Value *, Value *)> Use) {
  Value *Low = P.Step < 0 ? Last : P.Start;
  Value *High = P.Step < 0 ? P.Start : Last;
  Value *Length = B.getInt64(S.End - S.Begin);
  if (P.Step != 0)
    Length = B.CreateAdd(distance(B, Low, High), Length);
  Use(S.Begin == 0 ? Low : B.CreatePtrAdd(Low, B.getInt64(S.Begin)), Length);
}

static void emit(const Plan &P, Marker &Marks) {
  Marks.remark(*P.Group.Last, "Dense", "moved the mark to the end of the loop");
  if (P.Backedges) {
    IRBuilder<> B(P.Entry);
    Marks.enterIfManaged(B, P.Start);
    Value *Count = B.CreateZExtOrTrunc(P.Backedges, B.getInt64Ty());
    Value *Last =
        B.CreatePtrAdd(P.Start, B.CreateMul(Count, B.getInt64(P.Step)));
    withRange(B, P, Last, P.Group.Spans.front(),
              [&](Value *At, Value *Length) { Marks.announce(B, At, Length); });
  }
  for (const Exit &Out : P.Exits) {
    IRBuilder<> B(&splitEdge(*Out.Branch, Out.Edge)->back());
    B.SetCurrentDebugLocation(P.Group.Last->getDebugLoc());
    Marks.enterIfReaches(B, P.Start);
    for (const Span S : P.Group.Spans)
      withRange(B, P, Out.Last, S,
                [&](Value *At, Value *Length) { Marks.mark(B, At, Length); });
  }
}

void markDenseLoops(SmallVectorImpl<StoreGroup> &Groups, LoopAnalyses &Analyses,
                    Marker &Marks) {
  std::vector<Plan> Plans;
  erase_if(Groups, [&](const StoreGroup &Group) {
    std::optional<Plan> P = plan(Group, Analyses);
    if (P)
      Plans.push_back(std::move(*P));
    return P.has_value();
  });
  for (const Plan &P : Plans)
    emit(P, Marks);
}

} // namespace snapshot
