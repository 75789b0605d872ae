#include "Escape.h"

#include "Linkage.h"
#include "Marker.h"

#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace snapshot {

using PointerList = SmallVector<Value *, 4>;

/// Whether the integer \p V may be the address of something in a mapping.
/// \p Path has the values that lead here, and \p Budget bounds the search.
static bool isAddress(const Value *V, Marker &Marks, unsigned &Budget,
                      SmallVector<const Value *, 8> Path = {}) {
  const auto *Made = dyn_cast<Operator>(V);
  if (!Made || Budget == 0 || is_contained(Path, V))
    return false;
  --Budget;
  Path.push_back(V);
  const auto From = [&](const Value *Operand) {
    return isAddress(Operand, Marks, Budget, Path);
  };
  switch (Made->getOpcode()) {
  case Instruction::PtrToInt:
    return Marks.mayBeManaged(Made->getOperand(0));
  case Instruction::Sub:
    // The difference of two addresses is a length.
    return From(Made->getOperand(0)) && !From(Made->getOperand(1));
  case Instruction::Add:
  case Instruction::And:
  case Instruction::Or:
  case Instruction::Freeze:
  case Instruction::PHI:
  case Instruction::Select:
    return any_of(Made->operand_values(), From);
  default:
    return false;
  }
}

/// Adds argument \p Index of \p Call if the callee may write to a mapping
/// through it.
static void addIfWritable(PointerList &Pointers, CallBase &Call, unsigned Index,
                          Marker &Marks) {
  Value *Argument = Call.getArgOperand(Index);
  // syscall() and assembly often take their pointers as integers.
  if (auto *Cast = dyn_cast<PtrToIntOperator>(Argument))
    Argument = Cast->getPointerOperand();
  IRBuilder<> B(&Call);
  if (unsigned Budget = 64; Argument->getType()->isIntegerTy(64) &&
                            isAddress(Argument, Marks, Budget))
    return Pointers.push_back(B.CreateIntToPtr(Argument, B.getPtrTy()));
  if (!Argument->getType()->isPtrOrPtrVectorTy() ||
      Call.onlyReadsMemory(Index) || Call.isByValArgument(Index) ||
      is_contained(Pointers, Argument) || !Marks.mayBeManaged(Argument))
    return;
  const auto *Vector = dyn_cast<FixedVectorType>(Argument->getType());
  if (!Vector)
    return Pointers.push_back(Argument);
  Value *Lanes = B.CreateFreeze(Argument);
  for (unsigned Lane = 0; Lane != Vector->getNumElements(); ++Lane)
    Pointers.push_back(B.CreateExtractElement(Lanes, Lane));
}

static StringRef calleeName(const CallBase &Call) {
  if (Call.isInlineAsm())
    return "inline assembly";
  const auto *Callee = dyn_cast<GlobalValue>(Call.getCalledOperand());
  return Callee ? GlobalValue::dropLLVMManglingEscape(Callee->getName()) : "";
}

/// The string that the runtime has for the callee in its messages.
static Constant *nameConstant(CallBase &Call) {
  IRBuilder<> B(&Call);
  const StringRef Name = calleeName(Call);
  if (Name.empty())
    return ConstantPointerNull::get(B.getPtrTy());
  const std::string Symbol = ("snapshot.name." + Name).str();
  if (GlobalVariable *Existing = Call.getModule()->getNamedGlobal(Symbol))
    return Existing;
  return B.CreateGlobalString(Name, Symbol);
}

/// The address at which the runtime looks for the prefix.
static Value *calleeAddress(CallBase &Call) {
  // ThinLTO crashes on a module that takes the address of its own ifunc.
  if (Call.isInlineAsm() || isa<IntrinsicInst>(Call) || calledIFunc(Call))
    return ConstantPointerNull::get(PointerType::getUnqual(Call.getContext()));
  // Without this, code that is not position-independent gets the address of a
  // stub in the PLT.
  if (auto *Callee = dyn_cast<Function>(Call.getCalledOperand()))
    if (Callee->isDeclaration() && Callee->hasDefaultVisibility())
      Callee->setDSOLocal(false);
  return Call.getCalledOperand();
}

void escapeArguments(CallBase &Call, ArrayRef<unsigned> Indices,
                     Marker &Marks) {
  PointerList Pointers;
  for (const unsigned Index : Indices)
    addIfWritable(Pointers, Call, Index, Marks);
  if (Pointers.empty())
    return;
  const StringRef Name = calleeName(Call);
  Marks.remark(Call, "Escape",
               "checked the pointers passed to " +
                   (Name.empty() ? "an indirect call" : Name));

  Value *Callee = calleeAddress(Call);
  Value *NameText = nameConstant(Call);
  const auto Report = [&](IRBuilderBase &B) {
    Value *Any = nullptr;
    for (Value *Pointer : Pointers) {
      Value *Unseen = Marks.callRuntime(B, "__snapshot_escape", B.getInt32Ty(),
                                        {Pointer, Callee, NameText});
      Any = Any ? B.CreateOr(Any, Unseen) : Unseen;
    }
    return Any;
  };
  const auto ReportIfManaged = [&](IRBuilderBase &B) {
    Marks.enterIfManaged(B, Pointers);
    Report(B);
  };

  const bool IsLast = Call.isMustTailCall() || Call.doesNotReturn();
  if (IsLast || !canCopy(Call)) {
    IRBuilder<> Before(&Call);
    ReportIfManaged(Before);
    if (!IsLast)
      emitAfter(Call, ReportIfManaged);
    return;
  }

  auto *Copy = cast<CallBase>(Marks.copyIfManaged(Call, Pointers));
  // The runtime asks the callee whether it is instrumented, so the callee must
  // be what runs. A linker that has the plugin may instrument it after
  // inlining.
  Copy->setIsNoInline();
  IRBuilder<> Before(Copy);
  Value *Unseen = Before.CreateIsNotNull(Report(Before));
  const auto ReportAgain = [&](IRBuilderBase &B) {
    enterIf(B, Unseen);
    Report(B);
  };
  emitAfter(*Copy, ReportAgain);
  if (auto *Invoke = dyn_cast<InvokeInst>(Copy))
    emitOnUnwind(*Invoke, ReportAgain);
}

} // namespace snapshot
