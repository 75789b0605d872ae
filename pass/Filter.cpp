#include "Filter.h"

#include "llvm/ADT/SmallPtrSet.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Operator.h"

using namespace llvm;

namespace snapshot {

/// How many values one question may visit before the answer is "it may".
constexpr unsigned SearchLimit = 128;

/// Adds what each caller passes for \p Parameter, if all callers are known.
static bool addArguments(const Argument &Parameter,
                         SmallVectorImpl<const Value *> &Sources) {
  const Function &F = *Parameter.getParent();
  if (!F.hasLocalLinkage() || F.hasNUsesOrMore(SearchLimit))
    return false;
  for (const Use &U : F.uses()) {
    const auto *Call = dyn_cast<CallBase>(U.getUser());
    if (!Call || !Call->isCallee(&U) ||
        Call->getFunctionType() != F.getFunctionType())
      return false;
    Sources.push_back(Call->getArgOperand(Parameter.getArgNo()));
  }
  // A function with no caller is there for assembly to call.
  return !F.use_empty();
}

/// Adds the pointers that \p V is made from, which are none for an object that
/// is never in a mapping. Returns false if it could be anything.
static bool addSources(const Value *V,
                       SmallVectorImpl<const Value *> &Sources) {
  if (isa<AllocaInst, GlobalValue, ConstantPointerNull, UndefValue>(V))
    return true;
  if (const auto *Parameter = dyn_cast<Argument>(V))
    return Parameter->hasByValAttr() || addArguments(*Parameter, Sources);
  if (const auto *Call = dyn_cast<IntrinsicInst>(V))
    return Call->getIntrinsicID() == Intrinsic::threadlocal_address;
  if (const auto *GEP = dyn_cast<GEPOperator>(V)) {
    // An offset from null is a way to turn an integer into a pointer.
    Sources.push_back(GEP->getPointerOperand());
    return !isa<ConstantPointerNull>(GEP->getPointerOperand());
  }
  if (const auto *Select = dyn_cast<SelectInst>(V)) {
    Sources.append({Select->getTrueValue(), Select->getFalseValue()});
    return true;
  }
  if (isa<PHINode, FreezeInst>(V)) {
    append_range(Sources, cast<User>(V)->operand_values());
    return true;
  }
  return false;
}

bool Filter::mayBeManaged(const Value *Pointer) {
  if (Pointer->getType()->getPointerAddressSpace() != 0)
    return false;

  SmallPtrSet<const Value *, 16> Seen;
  SmallVector<const Value *, 16> Pending{Pointer};
  while (!Pending.empty()) {
    const Value *V = Pending.pop_back_val();
    if (!Seen.insert(V).second)
      continue;
    auto Known = Answers.find(V);
    if (Known != Answers.end()
            ? Known->second
            : Seen.size() > SearchLimit || !addSources(V, Pending))
      return Answers[Pointer] = true;
  }
  for (const Value *V : Seen)
    Answers[V] = false;
  return false;
}

} // namespace snapshot
