#include "Linkage.h"

#include "Filter.h"
#include "abi/abi.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallPtrSet.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace snapshot {

constexpr StringLiteral OptOutAnnotation = "snapshot_ignore";
constexpr StringLiteral OptedOutAttribute = "snapshot-ignore";
constexpr StringLiteral InstrumentedAttribute = "snapshot-instrumented";
constexpr StringLiteral OwnNameSuffix = ".snapshot";

static SmallVector<Function *> annotatedFunctions(Module &M) {
  SmallVector<Function *> Found;
  GlobalVariable *Table = M.getNamedGlobal("llvm.global.annotations");
  if (!Table || !Table->hasInitializer())
    return Found;
  for (Value *Entry : Table->getInitializer()->operand_values()) {
    auto *Fields = cast<User>(Entry);
    auto *F = dyn_cast<Function>(Fields->getOperand(0));
    const auto *Text = dyn_cast<GlobalVariable>(Fields->getOperand(1));
    if (!F || !Text || !Text->hasInitializer())
      continue;
    const auto *Chars = dyn_cast<ConstantDataArray>(Text->getInitializer());
    if (Chars && Chars->isCString() &&
        Chars->getAsCString() == OptOutAnnotation)
      Found.push_back(F);
  }
  return Found;
}

/// Whether inlining \p F, and what it calls, could bring in a write that needs
/// a mark.
static bool bringsWrites(const Function &F,
                         SmallPtrSetImpl<const Function *> &Seen) {
  if (!Seen.insert(&F).second)
    return false;
  Filter Pointers;
  return any_of(instructions(F), [&](const Instruction &I) {
    if (const auto *Store = dyn_cast<StoreInst>(&I))
      return Pointers.mayBeManaged(Store->getPointerOperand());
    if (const auto *Call = dyn_cast<CallBase>(&I))
      if (const Function *Callee = Call->getCalledFunction())
        if (!Callee->isDeclaration())
          return bringsWrites(*Callee, Seen);
    return I.mayWriteToMemory() && !I.isLifetimeStartOrEnd();
  });
}

/// Keeps the functions that \p F calls from losing their marks inside it.
static void keepWritersOutOf(Function &F) {
  for (Instruction &I : instructions(F)) {
    auto *Call = dyn_cast<CallBase>(&I);
    if (!Call || Call->hasFnAttr(Attribute::AlwaysInline))
      continue;
    SmallPtrSet<const Function *, 8> Seen;
    const Function *Callee = Call->getCalledFunction();
    if (!Callee || bringsWrites(*Callee, Seen))
      Call->setIsNoInline();
  }
}

bool isolateOptedOut(Module &M) {
  const SmallVector<Function *> Functions = annotatedFunctions(M);
  for (Function *F : Functions) {
    F->addFnAttr(OptedOutAttribute);
    if (!F->hasFnAttribute(Attribute::AlwaysInline))
      F->addFnAttr(Attribute::NoInline);
    keepWritersOutOf(*F);
  }
  return !Functions.empty();
}

static bool isOptedOut(const Function &F) {
  return F.hasFnAttribute(OptedOutAttribute);
}

static void addPrefix(Function &F) {
  // It is the prefix that gets the function's alignment, so it must be a
  // multiple of that for the entry to have it too.
  const size_t Words = F.getAlign().valueOrOne().value() / sizeof(uint64_t);
  SmallVector<uint64_t> Prefix(abi::function_prefix.begin(),
                               abi::function_prefix.end());
  if (Words > Prefix.size())
    Prefix.insert(Prefix.begin(), Words - Prefix.size(),
                  abi::function_prefix.front());
  F.setPrefixData(ConstantDataArray::get(F.getContext(), Prefix));
}

/// Of the copies of an inline function or a template, the linker may pick one
/// that is not instrumented. So this one gets a second, hidden name, which only
/// instrumented copies have, and calls of it need no check.
static void giveOwnName(Function &F) {
  const Comdat *Group = F.getComdat();
  if (!(F.hasLinkOnceODRLinkage() || F.hasWeakODRLinkage()) || !Group ||
      Group->getName() != F.getName() || Group->getUsers().size() != 1 ||
      none_of(F.args(),
              [](const Argument &A) { return A.getType()->isPointerTy(); }))
    return;

  auto *Public = GlobalAlias::create(F.getLinkage(), "", &F);
  Public->takeName(&F);
  Public->setVisibility(F.getVisibility());
  Public->setDSOLocal(F.isDSOLocal());
  Public->setUnnamedAddr(F.getUnnamedAddr());
  // Its address must stay the one that all other code has.
  F.replaceUsesWithIf(Public, [](const Use &U) {
    const auto *Call = dyn_cast<CallBase>(U.getUser());
    return !(Call && Call->isCallee(&U)) &&
           !isa<GlobalAlias, BlockAddress>(U.getUser());
  });

  F.setName(Public->getName() + OwnNameSuffix);
  F.setVisibility(GlobalValue::HiddenVisibility);
  F.setComdat(F.getParent()->getOrInsertComdat(F.getName()));
}

std::vector<Function *> claimFunctions(Module &M) {
  // A resolver may run before the runtime's symbols are bound.
  SmallPtrSet<const Function *, 4> Resolvers;
  for (const GlobalIFunc &IFunc : M.ifuncs())
    Resolvers.insert(IFunc.getResolverFunction());

  std::vector<Function *> Claimed;
  for (Function &F : M) {
    if (F.isDeclaration() || F.hasFnAttribute(InstrumentedAttribute) ||
        F.hasFnAttribute(Attribute::Naked) || isOptedOut(F) ||
        Resolvers.contains(&F))
      continue;
    F.addFnAttr(InstrumentedAttribute);
    if (!F.hasPrefixData() && (!F.hasLocalLinkage() || F.hasAddressTaken()))
      addPrefix(F);
    giveOwnName(F);
    Claimed.push_back(&F);
  }
  return Claimed;
}

/// Whether no linker, static or dynamic, can put a definition that is not
/// instrumented in place of this one.
static bool isFinal(const GlobalValue &Symbol) {
  return Symbol.getName().ends_with(OwnNameSuffix) ||
         (Symbol.isStrongDefinitionForLinker() && Symbol.isDSOLocal());
}

static bool isInstrumented(const Value *Callee) {
  const auto *Symbol = dyn_cast<GlobalValue>(Callee);
  if (!Symbol)
    return false;
  const auto *F = dyn_cast_or_null<Function>(Symbol->getAliaseeObject());
  return Symbol->getName().starts_with("__snapshot_") ||
         (F && F->hasFnAttribute(InstrumentedAttribute) && isFinal(*Symbol));
}

static bool choosesOnlyInstrumented(const Function &Resolver) {
  SmallSetVector<const Value *, 8> Choices;
  for (const BasicBlock &Block : Resolver)
    if (const auto *Return = dyn_cast<ReturnInst>(Block.getTerminator()))
      Choices.insert(Return->getReturnValue());
  for (size_t Next = 0; Next != Choices.size(); ++Next) {
    if (const auto *Select = dyn_cast<SelectInst>(Choices[Next]))
      Choices.insert(Select->op_begin() + 1, Select->op_end());
    else if (const auto *Phi = dyn_cast<PHINode>(Choices[Next]))
      Choices.insert(Phi->op_begin(), Phi->op_end());
    else if (!isInstrumented(Choices[Next]))
      return false;
  }
  return true;
}

const GlobalIFunc *calledIFunc(const CallBase &Call) {
  return dyn_cast<GlobalIFunc>(
      Call.getCalledOperand()->stripPointerCastsAndAliases());
}

bool marksItsOwnWrites(const CallBase &Call) {
  if (const GlobalIFunc *IFunc = calledIFunc(Call))
    return IFunc->isDSOLocal() &&
           choosesOnlyInstrumented(*IFunc->getResolverFunction());
  return isInstrumented(Call.getCalledOperand());
}

} // namespace snapshot
