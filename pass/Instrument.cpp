#include "Instrument.h"

#include "Attributes.h"
#include "Calls.h"
#include "Linkage.h"
#include "Marker.h"
#include "Redirect.h"
#include "Stores.h"

#include "llvm/IR/Module.h"

using namespace llvm;

namespace snapshot {

static void markAtomic(Instruction &I, Value *Pointer, const Value *Stored,
                       Marker &Marks) {
  if (Marks.needsMark(I, Pointer))
    Marks.markAtomic(I, Pointer, Marks.bytes(Marks.sizeOf(Stored->getType())));
}

static void markOther(Instruction &I, Marker &Marks) {
  if (auto *Call = dyn_cast<CallBase>(&I))
    instrumentCall(*Call, Marks);
  else if (auto *Store = dyn_cast<StoreInst>(&I))
    markAtomic(I, Store->getPointerOperand(), Store->getValueOperand(), Marks);
  else if (auto *Update = dyn_cast<AtomicRMWInst>(&I))
    markAtomic(I, Update->getPointerOperand(), Update->getValOperand(), Marks);
  else if (auto *Swap = dyn_cast<AtomicCmpXchgInst>(&I))
    markAtomic(I, Swap->getPointerOperand(), Swap->getNewValOperand(), Marks);
}

static void instrumentFunction(Function &F, bool) {
  Marker Marks(F);
  const Writes Found = findWrites(F, Marks, nullptr);
  for (const StoreGroup &Group : Found.Groups)
    markGroup(Group, Marks);
  for (Instruction *I : Found.Others)
    markOther(*I, Marks);
  if (!Marks.checks().empty())
    forgetPromises(F);
}

void instrumentModule(Module &M, bool Optimize) {
  redirectCalls(M);
  for (Function *F : claimFunctions(M))
    instrumentFunction(*F, Optimize && !F->hasOptNone());
}

} // namespace snapshot
