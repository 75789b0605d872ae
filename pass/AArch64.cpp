#include "AArch64.h"

#include "Lanes.h"
#include "Marker.h"

#include "llvm/IR/Dominators.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsAArch64.h"
#include "llvm/Support/Regex.h"
#include "llvm/Transforms/Utils/PromoteMemToReg.h"

using namespace llvm;

namespace snapshot::aarch64 {

/// The stores and the exclusive loads all have their address last.
static Value *addressOf(const CallBase &Call) {
  return Call.getArgOperand(Call.arg_size() - 1);
}

static bool isOneOf(const Instruction &I, ArrayRef<Intrinsic::ID> IDs) {
  const auto *Call = dyn_cast<IntrinsicInst>(&I);
  return Call && is_contained(IDs, Call->getIntrinsicID());
}

static bool isExclusiveLoad(const Instruction &I) {
  return isOneOf(I, {Intrinsic::aarch64_ldxr, Intrinsic::aarch64_ldaxr,
                     Intrinsic::aarch64_ldxp, Intrinsic::aarch64_ldaxp});
}

static bool isExclusiveStore(const Instruction &I) {
  return isOneOf(I, {Intrinsic::aarch64_stxr, Intrinsic::aarch64_stlxr,
                     Intrinsic::aarch64_stxp, Intrinsic::aarch64_stlxp});
}

static ConstantInt *exclusiveSize(const CallBase &Call, const Marker &Marks) {
  // Only those of two registers have no element type.
  Type *Element = Call.getParamElementType(Call.arg_size() - 1);
  return Marks.bytes(Element ? Marks.sizeOf(Element) : 16);
}

static void markExclusiveStore(IntrinsicInst &Call, Marker &Marks) {
  if (!Marks.needsMark(Call, addressOf(Call)))
    return;
  emitAfter(Call, [&](IRBuilderBase &B) {
    Marks.enterIfManaged(B, addressOf(Call));
    Marks.mark(B, addressOf(Call),
               B.CreateSelect(B.CreateIsNull(&Call), exclusiveSize(Call, Marks),
                              Marks.bytes(0)));
  });
}

// A call between the load and the store can make the store fail every time. So
// the announcement comes before the load. The optimizer copies loads, and a
// program may give up after one, so loads and stores do not pair off. Two
// variables therefore hold the announcement, which is withdrawn after any
// exclusive store, before the next load, and when the function is left.
bool announceExclusivePairs(Function &F, Marker &Marks) {
  SmallVector<CallBase *, 2> Loads;
  SmallVector<Instruction *, 8> Ends;
  for (Instruction &I : instructions(F)) {
    auto *Call = dyn_cast<CallInst>(&I);
    if (isExclusiveLoad(I) && Marks.mayBeManaged(addressOf(*Call)))
      Loads.push_back(Call);
    else if (isExclusiveStore(I))
      Ends.push_back(I.getNextNode());
    else if (Call ? Call->isMustTailCall()
                  : isa<ReturnInst, ResumeInst>(I) &&
                        !I.getParent()->getTerminatingMustTailCall())
      Ends.push_back(&I);
  }
  if (Loads.empty())
    return false;

  IRBuilder<> Entry(&*F.getEntryBlock().begin());
  AllocaInst *Announced = Entry.CreateAlloca(Entry.getPtrTy());
  AllocaInst *Token = Entry.CreateAlloca(Entry.getInt64Ty());
  Constant *Null = ConstantPointerNull::get(Entry.getPtrTy());
  Entry.SetInsertPointPastAllocas(&F);
  Entry.CreateStore(Null, Announced);

  append_range(Ends, Loads);
  for (Instruction *End : Ends) {
    IRBuilder<> B(End);
    Value *Pointer = B.CreateLoad(B.getPtrTy(), Announced);
    B.CreateStore(Null, Announced);
    enterIf(B, B.CreateIsNotNull(Pointer));
    Marks.callRuntime(
        B, "__snapshot_atomic_end", B.getVoidTy(),
        {Pointer, Marks.bytes(0), B.CreateLoad(B.getInt64Ty(), Token)});
  }
  for (CallBase *Load : Loads) {
    IRBuilder<> B(Load);
    Marks.enterIfManaged(B, addressOf(*Load));
    B.CreateStore(
        Marks.callRuntime(B, "__snapshot_atomic_begin", B.getInt64Ty(),
                          {addressOf(*Load), exclusiveSize(*Load, Marks)}),
        Token);
    B.CreateStore(addressOf(*Load), Announced);
  }
  DominatorTree Dominators(F);
  PromoteMemToReg({Announced, Token}, Dominators);
  return true;
}

static uint64_t elementSize(const CallBase &Call) {
  return Call.getArgOperand(0)->getType()->getScalarSizeInBits() / 8;
}

/// A store of whole vectors, or of one lane from each.
static void markNeon(IntrinsicInst &Call, bool IsOfLanes, Marker &Marks) {
  const uint64_t Size =
      IsOfLanes ? (Call.arg_size() - 2) * elementSize(Call)
                : (Call.arg_size() - 1) *
                      Marks.sizeOf(Call.getArgOperand(0)->getType());
  if (Marks.needsMark(Call, addressOf(Call)))
    Marks.markAfter(Call, addressOf(Call), Marks.bytes(Size));
}

/// A store of one to four vectors, which puts their like lanes side by side.
static void markPredicated(IntrinsicInst &Call, Marker &Marks) {
  const unsigned Vectors = Call.arg_size() - 2;
  markMasked(
      Call, addressOf(Call),
      [&](IRBuilderBase &) { return Call.getArgOperand(Vectors); },
      Vectors * elementSize(Call), Marks);
}

/// \p Name says how each address is made from the last two operands.
static void markScatter(IntrinsicInst &Call, StringRef Name, Marker &Marks) {
  const bool IsOfQuadwords = Name.starts_with("sve.st1q.");
  Value *Base = Call.getArgOperand(2);
  Value *Offset = Call.getArgOperand(3);
  const auto *Lanes = cast<VectorType>(
      (Base->getType()->isVectorTy() ? Base : Offset)->getType());
  const auto OnEachLane = [&](Type *Element) {
    return VectorType::get(Element, Lanes->getElementCount());
  };

  const auto Pointers = [&](IRBuilderBase &B) {
    Type *Words = OnEachLane(B.getInt64Ty());
    if (Base->getType()->isVectorTy())
      return B.CreatePtrAdd(
          B.CreateIntToPtr(B.CreateZExt(Base, Words), OnEachLane(B.getPtrTy())),
          Offset);
    const uint64_t Scale = Name.contains(".index") ? elementSize(Call) : 1;
    return B.CreateGEP(B.getIntNTy(8 * Scale), Base,
                       B.CreateIntCast(Offset, Words, Name.contains(".sxtw")));
  };
  const auto Mask = [&](IRBuilderBase &B) -> Value * {
    Value *Predicate = Call.getArgOperand(1);
    if (!IsOfQuadwords)
      return Predicate;
    // Each quadword has its address in the first of two lanes.
    Value *Bits = B.CreateIntrinsic(Intrinsic::aarch64_sve_convert_to_svbool,
                                    Predicate->getType(), Predicate);
    return B.CreateIntrinsic(Intrinsic::aarch64_sve_convert_from_svbool,
                             OnEachLane(B.getInt1Ty()), Bits);
  };
  // The offsets may be whole addresses, so the base tells nothing.
  Marks.remark(Call, "Marked", "marked a scatter");
  markScattered(Call, Pointers, Mask, IsOfQuadwords ? 16 : elementSize(Call),
                Marks);
}

static bool markIntrinsic(IntrinsicInst &Call, Marker &Marks) {
  StringRef Name = Intrinsic::getBaseName(Call.getIntrinsicID());
  if (!Name.consume_front("llvm.aarch64."))
    return false;

  if (isExclusiveStore(Call))
    markExclusiveStore(Call, Marks);
  else if (Name.starts_with("neon.st"))
    markNeon(Call, Name.ends_with("lane"), Marks);
  else if (is_contained(
               {"sve.st1", "sve.st2", "sve.st3", "sve.st4", "sve.stnt1"}, Name))
    markPredicated(Call, Marks);
  else if (Name.starts_with("sve.st") && Name.contains(".scatter"))
    markScatter(Call, Name, Marks);
  else
    // LLVM takes these for writers only to keep them in order.
    return startsWithAny(Name, {"ld", "sve.ld", "sme.ld", "sve.prf", "prefetch",
                                "range.prefetch"});
  return true;
}

static bool isAtomicAssembly(StringRef Text) {
  static const Regex Atomic("(^|[^a-z_])(lda?x[rp]|stl[lu]?r|cas|swp|(ld|st)"
                            "(add|clr|eor|set|[su](max|min)))",
                            Regex::IgnoreCase);
  // An exclusive store with no load is not among them: its load has come
  // before, and a call between the two could make it fail every time.
  return Atomic.match(Text);
}

const Processor Description = {
    .MarkIntrinsic = markIntrinsic,
    .IsAtomicAssembly = isAtomicAssembly,
    .VaListSize = [](const Function &) -> uint64_t { return 32; },
    .MutexSize = 48,
    .FutexCall = 98};

} // namespace snapshot::aarch64
