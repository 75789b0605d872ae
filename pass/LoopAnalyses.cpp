#include "LoopAnalyses.h"

#include "Stores.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/IR/Dominators.h"
#include "llvm/Transforms/Utils/LoopUtils.h"

using namespace llvm;

namespace snapshot {

LoopAnalyses::LoopAnalyses(Function &F, FunctionAnalysisManager &Manager)
    : Dominators(Manager.getResult<DominatorTreeAnalysis>(F)),
      Loops(Manager.getResult<LoopAnalysis>(F)),
      Evolution(Manager.getResult<ScalarEvolutionAnalysis>(F)) {}

bool LoopAnalyses::isSelfContained(const Loop &L) {
  auto [Entry, IsNew] = SelfContained.try_emplace(&L);
  if (IsNew)
    Entry->second =
        L.isSafeToClone() && all_of(L.blocks(), [](const BasicBlock *Block) {
          return none_of(*Block, isBarrier);
        });
  return Entry->second;
}

BasicBlock *LoopAnalyses::preheaderOf(Loop &L) {
  if (BasicBlock *Preheader = L.getLoopPreheader())
    return Preheader;
  if (L.getHeader()->isEHPad())
    return nullptr;
  return InsertPreheaderForLoop(&L, &Dominators, &Loops, nullptr,
                                /*PreserveLCSSA=*/false);
}

} // namespace snapshot
