// What the pass knows about the loops of a function that it optimizes.
#pragma once

#include "llvm/ADT/DenseMap.h"
#include "llvm/IR/PassManager.h"

namespace llvm {
class BasicBlock;
class DominatorTree;
class Loop;
class LoopInfo;
class ScalarEvolution;
} // namespace llvm

namespace snapshot {

class LoopAnalyses {
public:
  LoopAnalyses(llvm::Function &F, llvm::FunctionAnalysisManager &Manager);

  /// Whether \p L has no barrier, and only edges that can be split.
  bool isSelfContained(const llvm::Loop &L);

  /// Makes one if there is none. Returns null if that is impossible.
  llvm::BasicBlock *preheaderOf(llvm::Loop &L);

  llvm::DominatorTree &Dominators;
  llvm::LoopInfo &Loops;
  llvm::ScalarEvolution &Evolution;

private:
  llvm::SmallDenseMap<const llvm::Loop *, bool> SelfContained;
};

} // namespace snapshot
