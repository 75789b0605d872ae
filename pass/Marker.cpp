#include "Marker.h"

#include "abi/abi.h"

#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;

namespace snapshot {

constexpr const char *RemarkPass = "snapshot";

MDNode *coldWeights(LLVMContext &Context) {
  return MDBuilder(Context).createUnlikelyBranchWeights();
}

void enterIf(IRBuilderBase &B, Value *Condition) {
  const DebugLoc Location = B.getCurrentDebugLocation();
  B.SetInsertPoint(SplitBlockAndInsertIfThen(Condition, B.GetInsertPoint(),
                                             /*Unreachable=*/false,
                                             coldWeights(B.getContext())));
  B.SetCurrentDebugLocation(Location);
}

Value *distance(IRBuilderBase &B, Value *Low, Value *High) {
  Value *End = B.CreatePtrToInt(High, B.getInt64Ty());
  return B.CreateSub(End, B.CreatePtrToInt(Low, B.getInt64Ty()));
}

bool canCopy(const Instruction &I) {
  // Assembly may define a label.
  const auto *Call = dyn_cast<CallBase>(&I);
  return !Call || !(Call->isInlineAsm() || Call->isMustTailCall() ||
                    Call->cannotDuplicate() ||
                    Call->hasFnAttr(Attribute::ReturnsTwice) ||
                    Call->getType()->isTokenTy());
}

BasicBlock *splitEdge(Instruction &Terminator, unsigned Edge) {
  BasicBlock *From = Terminator.getParent();
  BasicBlock *To = Terminator.getSuccessor(Edge);
  auto *Between = BasicBlock::Create(To->getContext(), "", To->getParent(), To);
  IRBuilder<>(Between).CreateBr(To)->setDebugLoc(Terminator.getDebugLoc());
  for (PHINode &Phi : To->phis())
    Phi.setIncomingBlock(Phi.getBasicBlockIndex(From), Between);
  Terminator.setSuccessor(Edge, Between);
  return Between;
}

static void emitAt(Instruction &Before, const Instruction &Cause,
                   function_ref<void(IRBuilderBase &)> Emit) {
  IRBuilder<> B(&Before);
  B.SetCurrentDebugLocation(Cause.getDebugLoc());
  Emit(B);
}

void emitAfter(Instruction &I, function_ref<void(IRBuilderBase &)> Emit) {
  if (!I.isTerminator()) {
    emitAt(*I.getNextNode(), I, Emit);
    return;
  }
  const unsigned Edges = isa<InvokeInst>(I) ? 1 : I.getNumSuccessors();
  for (unsigned Edge = 0; Edge != Edges; ++Edge)
    emitAt(splitEdge(I, Edge)->back(), I, Emit);
}

void emitOnUnwind(InvokeInst &Call, function_ref<void(IRBuilderBase &)> Emit) {
  BasicBlock *Pad =
      SplitBlockPredecessors(Call.getUnwindDest(), Call.getParent(), "");
  // Or an exception that this function does not catch would pass it by.
  Pad->getLandingPadInst()->setCleanup(true);
  emitAt(Pad->back(), Call, Emit);
}

void emitHoweverItEnds(CallBase &Call,
                       function_ref<void(IRBuilderBase &)> Emit) {
  emitAfter(Call, Emit);
  if (Call.doesNotThrow())
    return;
  if (auto *Invoke = dyn_cast<InvokeInst>(&Call))
    emitOnUnwind(*Invoke, Emit);
  else
    emitAt(Call, Call, Emit);
}

/// Any personality runs cleanups. The module's own is sure to be linked, and
/// does not keep the function from being inlined into its others.
static Constant *personalityFor(Module &M) {
  if (Function *Own = M.getFunction("__gxx_personality_v0"))
    return Own;
  auto *Type = FunctionType::get(Type::getInt32Ty(M.getContext()), true);
  return cast<Constant>(
      M.getOrInsertFunction("__gcc_personality_v0", Type).getCallee());
}

BasicBlock &addCleanup(Function &F) {
  IRBuilder<> B(BasicBlock::Create(F.getContext(), "", &F));
  if (!F.hasPersonalityFn())
    F.setPersonalityFn(personalityFor(*F.getParent()));
  LandingPadInst *Pad =
      B.CreateLandingPad(StructType::get(B.getPtrTy(), B.getInt32Ty()), 0);
  Pad->setCleanup(true);
  B.CreateResume(Pad);
  return *Pad->getParent();
}

InvokeInst &toInvoke(CallInst &Call) {
  BasicBlock *Block = Call.getParent();
  changeToInvokeAndSplitBasicBlock(&Call, &addCleanup(*Call.getFunction()));
  return cast<InvokeInst>(Block->back());
}

Marker::Marker(Function &F, bool KeepsIntrinsics)
    : M(*F.getParent()), Target(processorOf(M)),
      KeepsIntrinsics(KeepsIntrinsics),
      WantsRemarks(
          F.getContext().getLLVMRemarkStreamer() ||
          F.getContext().getDiagHandlerPtr()->isAnyRemarkEnabled(RemarkPass)) {}

void Marker::remark(const Instruction &I, StringRef Name,
                    const Twine &Text) const {
  if (!WantsRemarks)
    return;
  OptimizationRemark Remark(RemarkPass, Name, &I);
  Remark.insert(Text.str());
  M.getContext().diagnose(Remark);
}

bool Marker::needsMark(const Instruction &I, const Value *Pointer) {
  const bool Needed = mayBeManaged(Pointer);
  if (WantsRemarks) {
    const auto *Call = dyn_cast<CallBase>(&I);
    StringRef What = I.getOpcodeName();
    if (Call)
      What = Call->isInlineAsm() ? "inline assembly"
                                 : Call->getCalledOperand()->getName();
    if (Needed)
      remark(I, "Marked", "marked " + What);
    else
      remark(I, "Skipped", "skipped " + What + ": it cannot reach a mapping");
  }
  return Needed;
}

ConstantInt *Marker::bytes(uint64_t Count) const {
  return ConstantInt::get(Type::getInt64Ty(M.getContext()), Count);
}

uint64_t Marker::sizeOf(Type *Stored) const {
  return M.getDataLayout().getTypeStoreSize(Stored).getFixedValue();
}

static Value *loadFlag(IRBuilderBase &B, Value *Address) {
  LoadInst *Byte = B.CreateLoad(B.getInt8Ty(), Address);
  Byte->setNoSanitizeMetadata();
  return Byte;
}

Value *Marker::check(IRBuilderBase &B, ArrayRef<Value *> Pointers, Value *Any) {
  Constant *Table = M.getOrInsertGlobal(
      "__snapshot_granules", ArrayType::get(B.getInt8Ty(), abi::granule_count));
  for (Value *Pointer : Pointers) {
    Value *Address = B.CreatePtrToInt(Pointer, B.getInt64Ty());
    Value *Granule = B.CreateAnd(B.CreateLShr(Address, abi::granule_shift),
                                 abi::granule_count - 1);
    Value *Flag = loadFlag(B, B.CreateInBoundsPtrAdd(Table, Granule));
    Any = Any ? B.CreateOr(Any, Flag) : Flag;
  }
  return B.CreateIsNotNull(Any, "managed");
}

Value *Marker::checkObjects(IRBuilderBase &B, ArrayRef<Value *> Pointers) {
  // A pointer that turns out not to be used may be poison.
  SmallVector<Value *, 4> Frozen;
  for (Value *Pointer : Pointers)
    Frozen.push_back(B.CreateFreeze(Pointer));
  Constant *Overlaid =
      M.getOrInsertGlobal("__snapshot_overlaid", B.getInt8Ty());
  return check(B, Frozen, loadFlag(B, Overlaid));
}

Value *Marker::checkRange(IRBuilderBase &B, Value *Pointer, Value *Length) {
  const auto *Known = dyn_cast<ConstantInt>(Length);
  return Known && Known->getValue().ule(abi::check_reach)
             ? check(B, Pointer)
             : checkObjects(B, Pointer);
}

void Marker::enterIfManaged(IRBuilderBase &B, ArrayRef<Value *> Pointers) {
  enterIf(B, check(B, Pointers));
}

void Marker::enterIfReaches(IRBuilderBase &B, ArrayRef<Value *> Pointers) {
  enterIf(B, checkObjects(B, Pointers));
}

Instruction *copyIf(Instruction &I, Value *Condition) {
  IRBuilder<> B(&I);
  auto *Invoke = dyn_cast<InvokeInst>(&I);
  BasicBlock *Head = I.getParent();
  BasicBlock *Join =
      Invoke ? splitEdge(I, 0) : Head->splitBasicBlock(I.getNextNode());
  BasicBlock *Usual = Head->splitBasicBlock(&I);
  auto *Cold = BasicBlock::Create(B.getContext(), "", Head->getParent(), Join);

  Head->back().eraseFromParent();
  B.SetInsertPoint(Head);
  B.CreateCondBr(Condition, Cold, Usual, coldWeights(B.getContext()));

  B.SetInsertPoint(Cold);
  Instruction *Copy = B.Insert(I.clone());
  if (Invoke) {
    for (PHINode &Phi : Invoke->getUnwindDest()->phis())
      Phi.addIncoming(Phi.getIncomingValueForBlock(Usual), Cold);
  } else {
    B.CreateBr(Join);
  }

  if (!I.use_empty()) {
    B.SetInsertPoint(Join, Join->begin());
    PHINode *Result = B.CreatePHI(I.getType(), 2);
    I.replaceAllUsesWith(Result);
    Result->addIncoming(&I, Usual);
    Result->addIncoming(Copy, Cold);
  }
  return Copy;
}

Instruction *Marker::copyIfManaged(Instruction &I, ArrayRef<Value *> Pointers) {
  IRBuilder<> B(&I);
  return copyIf(I, check(B, Pointers));
}

CallInst *Marker::callRuntime(IRBuilderBase &B, StringRef Name, Type *Result,
                              ArrayRef<Value *> Arguments) {
  CallsRuntime = true;
  SmallVector<Type *, 3> Parameters;
  for (const Value *Argument : Arguments)
    Parameters.push_back(Argument->getType());
  auto *Callee = cast<Function>(
      M.getOrInsertFunction(Name, FunctionType::get(Result, Parameters, false))
          .getCallee());
  // It has no memory attribute, so no later pass moves a store past its mark.
  Callee->setDoesNotThrow();
  Callee->addFnAttr(Attribute::NonLazyBind);
  CallInst *Call = B.CreateCall(Callee, Arguments);
  // This makes the back end compute the arguments in the cold block.
  Call->addFnAttr(Attribute::Cold);
  return Call;
}

void Marker::mark(IRBuilderBase &B, Value *Pointer, Value *Length) {
  CallInst *Call = callRuntime(B, "__snapshot_store", B.getVoidTy(),
                               {Pointer, B.CreateZExt(Length, B.getInt64Ty())});
  Call->setCallingConv(CallingConv::PreserveMost);
  Call->getCalledFunction()->setCallingConv(CallingConv::PreserveMost);
}

void Marker::markAfter(Instruction &I, Value *Pointer, Value *Length) {
  emitAfter(I, [&](IRBuilderBase &B) {
    enterIf(B, checkRange(B, Pointer, Length));
    mark(B, Pointer, Length);
  });
}

void Marker::markAtomic(Instruction &I, Value *Pointer, Value *Length) {
  const bool InPlace = !canCopy(I);
  Instruction *Write = InPlace ? &I : copyIfManaged(I, Pointer);
  IRBuilder<> B(Write);
  Value *Managed = nullptr;
  BasicBlock *Head = Write->getParent();
  if (InPlace) {
    Managed = check(B, Pointer);
    enterIf(B, Managed);
  }
  Value *Token = callRuntime(B, "__snapshot_atomic_begin", B.getInt64Ty(),
                             {Pointer, Length});
  if (InPlace) {
    PHINode *Joined = IRBuilder<>(Write).CreatePHI(Token->getType(), 2);
    Joined->addIncoming(Token, B.GetInsertBlock());
    Joined->addIncoming(bytes(0), Head);
    Token = Joined;
  }

  emitAfter(*Write, [&](IRBuilderBase &After) {
    if (InPlace)
      enterIf(After, Managed);
    Value *Written = Length;
    if (isa<AtomicCmpXchgInst>(Write))
      Written = After.CreateSelect(After.CreateExtractValue(Write, 1), Length,
                                   bytes(0));
    callRuntime(After, "__snapshot_atomic_end", After.getVoidTy(),
                {Pointer, Written, Token});
  });
}

void Marker::announce(IRBuilderBase &B, Value *Pointer, Value *Length) {
  Length = B.CreateZExt(Length, B.getInt64Ty());
  Value *IsLong = B.CreateICmpUGE(Length, bytes(abi::long_write));
  if (IsLong == B.getFalse())
    return;
  if (IsLong != B.getTrue())
    enterIf(B, IsLong);
  callRuntime(B, "__snapshot_will_write", B.getVoidTy(), {Pointer, Length});
}

void Marker::markCopy(CallBase &Call, Value *Pointer, Value *Length) {
  IRBuilder<> Head(&Call);
  auto *Copy = cast<CallBase>(copyIf(Call, checkRange(Head, Pointer, Length)));
  IRBuilder<> Before(Copy);
  announce(Before, Pointer, Length);
  emitHoweverItEnds(*Copy, [&](IRBuilderBase &B) { mark(B, Pointer, Length); });
}

} // namespace snapshot
