#include "Instrument.h"

#include "AArch64.h"
#include "Assembly.h"
#include "Attributes.h"
#include "Copies.h"
#include "DenseLoops.h"
#include "Escape.h"
#include "Frames.h"
#include "Intrinsics.h"
#include "Library.h"
#include "Linkage.h"
#include "LoopAnalyses.h"
#include "Marker.h"
#include "Redirect.h"
#include "Stores.h"
#include "Versioning.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace snapshot {

static void markAtomic(Instruction &I, Value *Pointer, const Value *Stored,
                       Marker &Marks) {
  if (Marks.needsMark(I, Pointer))
    Marks.markAtomic(I, Pointer, Marks.bytes(Marks.sizeOf(Stored->getType())));
}

/// For a vector whose length only the processor knows.
static void markScalable(StoreInst &Store, Marker &Marks) {
  Value *Pointer = Store.getPointerOperand();
  if (!Marks.needsMark(Store, Pointer))
    return;
  IRBuilder<> B(&Store);
  const TypeSize Size = Store.getDataLayout().getTypeStoreSize(
      Store.getValueOperand()->getType());
  Marks.markAfter(Store, Pointer, B.CreateTypeSize(B.getInt64Ty(), Size));
}

static void markCall(CallBase &Call, Marker &Marks) {
  if (Call.isInlineAsm())
    return markAssembly(Call, Marks);
  endAbandonedLoans(Call, Marks);
  auto *Intrinsic = dyn_cast<IntrinsicInst>(&Call);
  if (marksItsOwnWrites(Call) || (Intrinsic ? markIntrinsic(*Intrinsic, Marks)
                                            : markLibraryCall(Call, Marks)))
    return;
  lendArguments(Call, {to_vector<4>(seq(Call.arg_size()))}, Marks);
}

static void markOther(Instruction &I, Marker &Marks) {
  if (auto *Call = dyn_cast<CallBase>(&I))
    markCall(*Call, Marks);
  else if (auto *Store = dyn_cast<StoreInst>(&I); Store && !Store->isAtomic())
    markScalable(*Store, Marks);
  else if (Store)
    markAtomic(I, Store->getPointerOperand(), Store->getValueOperand(), Marks);
  else if (auto *Update = dyn_cast<AtomicRMWInst>(&I))
    markAtomic(I, Update->getPointerOperand(), Update->getValOperand(), Marks);
  else if (auto *Swap = dyn_cast<AtomicCmpXchgInst>(&I))
    markAtomic(I, Swap->getPointerOperand(), Swap->getNewValOperand(), Marks);
  else if (isa<VAArgInst>(I))
    markVaList(I, Marks);
}

/// \p Analyses is null for a function whose loops get no special treatment.
static void markWrites(Function &F, Marker &Marks, LoopAnalyses *Analyses) {
  SmallVector<BasicBlock *, 32> Blocks;
  for (BasicBlock &Block : F)
    if (!Marks.isExempt(Block))
      Blocks.push_back(&Block);
  Writes Found = findWrites(
      Blocks,
      [&](const Instruction &I, const Value *P) {
        return Marks.needsMark(I, P);
      },
      Analyses);

  if (Analyses)
    markDenseLoops(Found.Groups, *Analyses, Marks);
  for (const StoreGroup &Group : Found.Groups)
    markGroup(Group, Marks);
  // These come last, since they may replace a call whose result is a group's
  // pointer.
  for (Instruction *I : Found.Others)
    markOther(*I, Marks);
}

static void instrumentFunction(Function &F, FunctionAnalysisManager &Manager,
                               bool Optimize, bool KeepsIntrinsics) {
  gatherLocals(F);
  Marker Marks(F, KeepsIntrinsics);
  if (aarch64::announceExclusivePairs(F, Marks))
    Manager.invalidate(F, PreservedAnalyses::none());
  std::optional<LoopAnalyses> Analyses;
  if (Optimize && !Manager.getResult<LoopAnalysis>(F).empty()) {
    Analyses.emplace(F, Manager);
    if (!F.hasOptSize() && versionLoops(*Analyses, Marks)) {
      Manager.invalidate(F, PreservedAnalyses::none());
      Analyses.emplace(F, Manager);
    }
  }
  markWrites(F, Marks, Analyses ? &*Analyses : nullptr);
  delegateCopies(F, Marks);
  Manager.invalidate(F, PreservedAnalyses::none());
  if (Marks.callsRuntime())
    forgetPromises(F);
}

void instrumentModule(Module &M, FunctionAnalysisManager &Manager,
                      bool Optimize) {
  redirectCalls(M);
  const bool KeepsIntrinsics = needsIntrinsics(M);
  for (Function *F : claimFunctions(M))
    instrumentFunction(*F, Manager, Optimize && !F->hasOptNone(),
                       KeepsIntrinsics);
}

} // namespace snapshot
