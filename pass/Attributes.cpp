#include "Attributes.h"

#include "Compat.h"

#include "llvm/IR/Function.h"
#include "llvm/IR/InstrTypes.h"

using namespace llvm;

namespace snapshot {

AttributeList withoutPromises(AttributeList Attributes, LLVMContext &Context) {
  for (const auto Kind :
       {Attribute::Memory, Attribute::NoSync, Attribute::NoFree,
        Attribute::NoCallback, Attribute::Speculatable})
    Attributes = Attributes.removeFnAttribute(Context, Kind);
  // The runtime keeps a marked pointer, and reads through it later.
  for (const unsigned Index : Attributes.indexes())
    for (const auto Kind : {compat::NoCapture, Attribute::WriteOnly})
      Attributes = Attributes.removeAttributeAtIndex(Context, Index, Kind);
  return Attributes;
}

void forgetPromises(Function &F) {
  SmallVector<Function *> Pending{&F};
  while (!Pending.empty()) {
    Function *Next = Pending.pop_back_val();
    LLVMContext &Context = Next->getContext();
    const AttributeList Kept = withoutPromises(Next->getAttributes(), Context);
    // If it promised nothing, its callers could conclude nothing.
    if (Kept == Next->getAttributes())
      continue;
    Next->setAttributes(Kept);
    for (User *U : Next->users()) {
      auto *Call = dyn_cast<CallBase>(U);
      if (!Call || Call->getCalledOperand() != Next)
        continue;
      Call->setAttributes(withoutPromises(Call->getAttributes(), Context));
      Pending.push_back(Call->getFunction());
    }
  }
}

} // namespace snapshot
