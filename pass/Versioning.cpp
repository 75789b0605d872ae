#include "Versioning.h"

#include "Copies.h"
#include "DenseLoops.h"
#include "Frames.h"
#include "Intrinsics.h"
#include "LoopAnalyses.h"
#include "Marker.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/LoopUtils.h"

using namespace llvm;

namespace snapshot {

/// Past these, a second version costs more than the checks that it saves.
constexpr size_t MaxInstructions = 600;
constexpr size_t MaxObjects = 8;
constexpr size_t MaxIdleInstructions = 64;

using Objects = SmallSetVector<Value *, 4>;

/// Whether a mapping cannot appear during \p I, and \p I may be copied.
static bool isHarmless(const Instruction &I) {
  const auto *Call = dyn_cast<CallInst>(&I);
  return !isBarrier(I) || (Call && Call->onlyReadsMemory() &&
                           !Call->isInlineAsm() && !Call->isConvergent());
}

/// Adds what the pointer \p V is made from, if that is not fixed before \p L.
/// Returns false if it comes from memory or from an integer.
static bool addSources(Value *V, SmallVectorImpl<Value *> &Sources) {
  if (auto *GEP = dyn_cast<GEPOperator>(V))
    Sources.push_back(GEP->getPointerOperand());
  else if (auto *Select = dyn_cast<SelectInst>(V))
    Sources.append({Select->getTrueValue(), Select->getFalseValue()});
  else if (isa<PHINode, FreezeInst>(V))
    append_range(Sources, cast<User>(V)->operand_values());
  else
    return false;
  return !isa<GEPOperator>(V) || !isa<ConstantPointerNull>(Sources.back());
}

/// Returns a pointer into each object that \p L may write to and that may be in
/// a mapping, or nothing if these are not known before it begins.
static std::optional<Objects> objectsWrittenBy(const Loop &L, Marker &Marks) {
  SmallVector<Value *, 16> Pending;
  size_t Size = 0;
  for (BasicBlock *Block : L.blocks()) {
    for (Instruction &I : *Block) {
      if (++Size > MaxInstructions || !isHarmless(I) || boundsLargeLocal(I))
        return std::nullopt;
      if (Value *Destination = destinationOf(I))
        Pending.push_back(Destination);
      else if (mayWrite(I))
        return std::nullopt;
    }
  }

  Objects Found;
  SmallPtrSet<const Value *, 16> Seen;
  while (!Pending.empty()) {
    Value *V = Pending.pop_back_val();
    if (!Seen.insert(V).second || !Marks.mayBeManaged(V))
      continue;
    // Only an offset that is in bounds is sure to stay in its object. Those
    // that are small constants are dropped so that fields share a check.
    const auto *GEP = dyn_cast<GEPOperator>(V);
    const bool IsRoot =
        L.isLoopInvariant(V) && V->getType()->isPointerTy() &&
        (!GEP || (GEP->isInBounds() && !GEP->hasAllConstantIndices()));
    if (IsRoot)
      Found.insert(V);
    else if ((!GEP && L.isLoopInvariant(V)) || !addSources(V, Pending))
      return std::nullopt;
  }
  if (Found.size() > MaxObjects)
    return std::nullopt;
  return Found;
}

/// Whether \p L would have a check in each iteration of one of its loops.
static bool checksOften(const Loop &L, LoopAnalyses &Analyses, Marker &Marks) {
  const Writes Found = findWrites(
      L.getBlocks(),
      [&](const Instruction &, const Value *P) {
        return Marks.mayBeManaged(P);
      },
      &Analyses);
  return any_of(Found.Groups,
                [&](const StoreGroup &G) { return !isDense(G, Analyses); }) ||
         any_of(Found.Others, [&](const Instruction *I) {
           return !isDelegated(*I, Marks) &&
                  Marks.mayBeManaged(destinationOf(*I));
         });
}

/// The size of the loops inside \p L that have no check to lose. Where they are
/// large, a copy is slow to compile, and the checks beside them hardly count.
static size_t idleInstructions(const Loop &L, LoopAnalyses &Analyses,
                               Marker &Marks) {
  size_t Size = 0;
  for (const Loop *Inner : L)
    if (!checksOften(*Inner, Analyses, Marks))
      for (const BasicBlock *Block : Inner->blocks())
        Size += Block->size();
  return Size;
}

/// Adds the outermost loops in \p L that gain from a second version.
static void choose(Loop &L, LoopAnalyses &Analyses, Marker &Marks,
                   SmallVectorImpl<Loop *> &Chosen) {
  if (!L.isSafeToClone() || !objectsWrittenBy(L, Marks) ||
      idleInstructions(L, Analyses, Marks) > MaxIdleInstructions) {
    for (Loop *Inner : L)
      choose(*Inner, Analyses, Marks, Chosen);
  } else if (checksOften(L, Analyses, Marks) && Analyses.preheaderOf(L)) {
    Chosen.push_back(&L);
  }
}

/// Returns the header of a copy of \p L, which must be in LCSSA form.
static BasicBlock *copyLoop(const Loop &L, Marker &Marks) {
  ValueToValueMapTy Copies;
  SmallVector<BasicBlock *, 8> Blocks;
  for (BasicBlock *Block : L.blocks()) {
    BasicBlock *Copy = CloneBasicBlock(Block, Copies, ".unchecked");
    Copy->insertInto(Block->getParent(), L.getHeader());
    Copies[Block] = Copy;
    Blocks.push_back(Copy);
    Marks.exempt(*Copy);
  }
  remapInstructionsInBlocks(Blocks, Copies);

  for (auto [Block, Copy] : zip(L.blocks(), Blocks)) {
    for (BasicBlock *Next : successors(Block)) {
      if (L.contains(Next))
        continue;
      for (PHINode &Phi : Next->phis()) {
        Value *Incoming = Phi.getIncomingValueForBlock(Block);
        Value *Copied = Copies.lookup(Incoming);
        Phi.addIncoming(Copied ? Copied : Incoming, Copy);
      }
    }
  }
  return Blocks.front();
}

static void version(const Loop &L, Marker &Marks) {
  const std::optional<Objects> Written = objectsWrittenBy(L, Marks);
  if (!Written)
    return;
  Instruction *Entry = L.getLoopPreheader()->getTerminator();
  Marks.remark(*L.getHeader()->getTerminator(), "Versioned",
               "added a version of the loop that has no checks");
  BasicBlock *Unchecked = copyLoop(L, Marks);
  IRBuilder<> B(Entry);
  B.CreateCondBr(Marks.checkObjects(B, Written->getArrayRef()), L.getHeader(),
                 Unchecked, coldWeights(B.getContext()));
  Entry->eraseFromParent();
}

bool versionLoops(LoopAnalyses &Analyses, Marker &Marks) {
  SmallVector<Loop *, 4> Chosen;
  for (Loop *L : Analyses.Loops)
    choose(*L, Analyses, Marks, Chosen);
  for (Loop *L : Chosen)
    formLCSSARecursively(*L, Analyses.Dominators, &Analyses.Loops, nullptr);
  for (const Loop *L : Chosen)
    version(*L, Marks);
  return !Chosen.empty();
}

} // namespace snapshot
