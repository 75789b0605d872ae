#include "Escape.h"

#include "Frames.h"
#include "Linkage.h"
#include "Marker.h"

#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/Local.h"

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
  const auto *Vector = dyn_cast<VectorType>(Argument->getType());
  if (!Vector)
    return Pointers.push_back(Argument);
  Value *Lanes = B.CreateFreeze(Argument);
  // Of a scalable vector, these are the lanes that every processor has.
  for (const unsigned Lane : seq(Vector->getElementCount().getKnownMinValue()))
    Pointers.push_back(B.CreateExtractElement(Lanes, Lane));
}

static StringRef calleeName(const CallBase &Call) {
  if (Call.isInlineAsm())
    return "inline assembly";
  const auto *Callee = dyn_cast<GlobalValue>(Call.getCalledOperand());
  StringRef Name =
      Callee ? GlobalValue::dropLLVMManglingEscape(Callee->getName()) : "";
  Name.consume_front("__snapshot_"); // The program knows it by libc's name.
  return Name;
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

/// What the runtime knows the calls of this function by.
static Value *frame(IRBuilderBase &B) {
  return B.CreateIntrinsic(B.getPtrTy(), Intrinsic::addressofreturnaddress, {});
}

static void reportUnwound(IRBuilderBase &B, Marker &Marks) {
  Marks.callRuntime(B, "__snapshot_unwound", B.getVoidTy(), frame(B));
}

/// Reports an exception that leaves \p Call, which may be replaced.
static void reportExceptions(CallBase &Call, Marker &Marks) {
  const auto Report = [&](IRBuilderBase &B) { reportUnwound(B, Marks); };
  if (auto *Invoke = dyn_cast<InvokeInst>(&Call))
    return emitOnUnwind(*Invoke, Report);
  Function &F = *Call.getFunction();
  if (Call.doesNotThrow() || F.doesNotThrow() || !canCopy(Call))
    return;
  if (!Marks.LoanCleanup) {
    Marks.LoanCleanup = &addCleanup(F);
    IRBuilder<> B(&Marks.LoanCleanup->back());
    Report(B);
  }
  changeToInvokeAndSplitBasicBlock(cast<CallInst>(&Call), Marks.LoanCleanup);
}

namespace {

/// Emits the runtime's calls round one call of the program's.
class Loan {
public:
  Loan(CallBase &Call, const Lent &Arguments, Marker &Marks);
  void emit();

private:
  /// Returns whether any of the unknowns was lent, or null if there are none.
  Value *begin(IRBuilderBase &B, StringRef Function = "__snapshot_lend");
  void end(IRBuilderBase &B, Value *IsLent);

  void emitRoundCopy();
  void emitInPlace();
  void emitForTailCall();

  CallBase &Call;
  Marker &Marks;
  PointerList Unknowns;
  PointerList Buffers;
  PointerList All;
};

} // namespace

Loan::Loan(CallBase &Call, const Lent &Arguments, Marker &Marks)
    : Call(Call), Marks(Marks) {
  for (const unsigned Index : Arguments.Unknowns)
    addIfWritable(Unknowns, Call, Index, Marks);
  for (const unsigned Index : Arguments.Buffers)
    addIfWritable(Buffers, Call, Index, Marks);
  append_range(All, concat<Value *>(Unknowns, Buffers));
}

Value *Loan::begin(IRBuilderBase &B, StringRef Function) {
  Value *Frame = frame(B);
  for (Value *Buffer : Buffers)
    Marks.callRuntime(B, "__snapshot_lend_buffer", B.getVoidTy(),
                      {Buffer, Frame});
  Value *Any = nullptr;
  for (Value *Pointer : Unknowns) {
    Value *Answer = Marks.callRuntime(
        B, Function, B.getInt32Ty(),
        {Pointer, calleeAddress(Call), nameConstant(Call), Frame});
    Any = Any ? B.CreateOr(Any, Answer) : Answer;
  }
  return Any ? B.CreateIsNotNull(Any) : nullptr;
}

void Loan::end(IRBuilderBase &B, Value *IsLent) {
  Instruction *Next = &*B.GetInsertPoint();
  if (!Unknowns.empty()) {
    if (IsLent != B.getTrue())
      enterIf(B, IsLent);
    Value *Frame = frame(B);
    for (Value *Pointer : Unknowns)
      Marks.callRuntime(B, "__snapshot_take_back", B.getVoidTy(),
                        {Pointer, Frame});
  }
  if (Buffers.empty())
    return;
  B.SetInsertPoint(Next);
  Marks.callRuntime(B, "__snapshot_take_back_buffers", B.getVoidTy(), frame(B));
}

void Loan::emitRoundCopy() {
  const bool IsLast = mayBecomeJump(Call);
  auto *Copy = cast<CallBase>(Marks.copyIfManaged(Call, All));
  // The runtime asks the callee whether it is instrumented, so the callee must
  // be what runs. A linker that has the plugin may instrument it after
  // inlining.
  Copy->setIsNoInline();
  IRBuilder<> Before(Copy);
  Value *IsLent = begin(Before);
  if (IsLast && Buffers.empty()) {
    // A callee that turns out to be instrumented is still reached by a jump.
    Copy = cast<CallBase>(copyIf(*Copy, IsLent));
    IsLent = Before.getTrue();
    keepArgumentsOutOfFrame(*Copy);
  }
  if (!Call.doesNotReturn())
    emitAfter(*Copy, [&](IRBuilderBase &B) { end(B, IsLent); });
  reportExceptions(*Copy, Marks);
}

void Loan::emitInPlace() {
  BasicBlock *Head = Call.getParent();
  IRBuilder<> B(&Call);
  Marks.enterIfManaged(B, All);
  Value *IsLent = begin(B);
  // Nothing may follow a tail call, so its loan lasts until the thread ends or
  // the frame is seen to be used again.
  if (Call.isMustTailCall())
    return;
  PHINode *Joined = IRBuilder<>(&Call).CreatePHI(B.getInt1Ty(), 2);
  Joined->addIncoming(IsLent ? IsLent : B.getFalse(), B.GetInsertBlock());
  Joined->addIncoming(B.getFalse(), Head);
  emitAfter(Call, [&](IRBuilderBase &After) { end(After, Joined); });
  reportExceptions(Call, Marks);
}

/// Where a pointer is lent, an ordinary call takes the tail call's place.
void Loan::emitForTailCall() {
  IRBuilder<> B(&Call);
  Marks.enterIfManaged(B, All);
  enterIf(B, begin(B, "__snapshot_lend_last"));
  auto *Copy = cast<CallInst>(B.Insert(Call.clone()));
  Copy->setTailCallKind(CallInst::TCK_None);
  Copy->setIsNoInline();
  keepArgumentsOutOfFrame(*Copy);
  end(B, B.getTrue());
  Instruction *Onward = &*B.GetInsertPoint();
  Copy->getType()->isVoidTy() ? B.CreateRetVoid() : B.CreateRet(Copy);
  Onward->eraseFromParent();
  reportExceptions(*Copy, Marks);
}

void Loan::emit() {
  if (All.empty())
    return;
  if (const StringRef Name = calleeName(Call); !Unknowns.empty())
    Marks.remark(Call, "Escape",
                 "checked the pointers passed to " +
                     (Name.empty() ? "an indirect call" : Name));
  if (canCopy(Call))
    emitRoundCopy();
  // Only a tail call can pass a variable list of arguments on.
  else if (Call.isMustTailCall() && !Call.getFunctionType()->isVarArg())
    emitForTailCall();
  else
    emitInPlace();
}

void lendArguments(CallBase &Call, const Lent &Arguments, Marker &Marks) {
  Loan(Call, Arguments, Marks).emit();
}

void lendScanned(CallBase &Call, unsigned List, Marker &Marks) {
  IRBuilder<> Before(&Call);
  Marks.callRuntime(
      Before, "__snapshot_lend_scanned", Before.getVoidTy(),
      {Call.getArgOperand(List - 1), Call.getArgOperand(List), frame(Before)});
  emitAfter(Call, [&](IRBuilderBase &B) { reportUnwound(B, Marks); });
}

void endAbandonedLoans(CallBase &Call, Marker &Marks) {
  const StringRef Name = calleeName(Call);
  // An exception may have passed through C code, which has no cleanups.
  if (Name == "__cxa_begin_catch") {
    IRBuilder<> B(&Call);
    reportUnwound(B, Marks);
  } else if (is_contained({"setjmp", "_setjmp", "sigsetjmp", "__sigsetjmp",
                           "llvm.eh.sjlj.setjmp"},
                          Name) &&
             Call.getType()->isIntegerTy() && !Call.isMustTailCall()) {
    emitAfter(Call, [&](IRBuilderBase &B) {
      enterIf(B, B.CreateIsNotNull(&Call));
      reportUnwound(B, Marks);
    });
  }
}

} // namespace snapshot
