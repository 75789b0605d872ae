#include "Library.h"

#include "Escape.h"
#include "KnownCalls.h"
#include "Marker.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"

#include <linux/futex.h>
#include <sys/socket.h>

using namespace llvm;

namespace snapshot {

using enum Extent;

/// Whether \p Call has the operands that \p E speaks of. A program may have a
/// function of its own with a library function's name.
static bool fits(const CallBase &Call, const Effect &E) {
  const auto Has = [&](unsigned Index, Type::TypeID Kind) {
    return Index < Call.arg_size() &&
           Call.getArgOperand(Index)->getType()->getTypeID() == Kind;
  };
  const auto CountKind =
      E.How == Between ? Type::PointerTyID : Type::IntegerTyID;
  if (is_contained({Returned, Printed, Items}, E.How) &&
      !Call.getType()->isIntegerTy())
    return false;
  if (is_contained({Token, Through}, E.How) && !Call.getType()->isPointerTy())
    return false;
  return E.How == Rest ||
         (Has(E.Pointer, Type::PointerTyID) &&
          all_of(E.Counts, [&](unsigned I) { return Has(I, CountKind); }));
}

static bool hasPercentN(const Value *Format) {
  StringRef Text;
  getConstantStringInfo(Format, Text);
  while (!(Text = Text.split('%').second).empty()) {
    Text = Text.ltrim("0123456789$#-+ '.*hlLqjzZtI");
    if (Text.starts_with("n"))
      return true;
    Text.consume_front("%");
  }
  return false;
}

static Value *limitOf(IRBuilderBase &B, const CallBase &Call, const Effect &E) {
  Value *Limit =
      E.Size == 1 && !E.Counts.empty() ? nullptr : B.getInt64(E.Size);
  for (const unsigned Index : E.Counts) {
    Value *Count = B.CreateSExt(Call.getArgOperand(Index), B.getInt64Ty());
    Limit = Limit ? B.CreateMul(Limit, Count) : Count;
  }
  return Limit;
}

static Value *lengthOf(IRBuilderBase &B, CallBase &Call, const Effect &E) {
  const auto Operand = [&](unsigned N) {
    return Call.getArgOperand(E.Counts[N]);
  };
  const auto Result = [&] { return B.CreateSExt(&Call, B.getInt64Ty()); };
  const auto AndOne = [&](Value *V) { return B.CreateAdd(V, B.getInt64(1)); };
  const auto NotNegative = [&](Value *V) {
    return B.CreateBinaryIntrinsic(Intrinsic::smax, V, B.getInt64(0));
  };
  const auto Limited = [&](Value *V) {
    return B.CreateBinaryIntrinsic(Intrinsic::umin, V, limitOf(B, Call, E));
  };

  switch (E.How) {
  case AtMost:
    return NotNegative(limitOf(B, Call, E));
  case Returned:
    return Limited(NotNegative(Result()));
  case Printed:
    // Taken as unsigned, the -1 of an error gives the whole limit.
    return E.Counts.empty()
               ? AndOne(Result())
               : Limited(AndOne(B.CreateZExt(&Call, B.getInt64Ty())));
  case Items:
    return Limited(B.CreateMul(AndOne(Result()),
                               B.CreateZExt(Operand(0), B.getInt64Ty())));
  case Through:
    // The distance to null wraps round, and so is beyond the limit.
    return Limited(distance(B, Call.getArgOperand(E.Pointer), &Call));
  case Between:
    return distance(B, Operand(0), Operand(1));
  default:
    return limitOf(B, Call, E);
  }
}

static void markRange(CallBase &Call, const Effect &E, Marker &Marks) {
  const auto Mark = [&](IRBuilderBase &B) {
    Value *Pointer = Call.getArgOperand(E.Pointer);
    Marks.enterIfReaches(B, Pointer);
    Marks.mark(B, Pointer, lengthOf(B, Call, E));
  };
  if (E.How == Whole || E.How == AtMost)
    emitHoweverItEnds(Call, Mark);
  else
    emitAfter(Call, Mark);
}

static void markCString(CallBase &Call, Value *Text, Marker &Marks) {
  emitAfter(Call, [&](IRBuilderBase &B) {
    Marks.enterIfReaches(B, Text);
    Marks.callRuntime(B, "__snapshot_store_c_string", B.getVoidTy(), Text);
  });
}

/// Loads the address of the characters of the std::string at \p Object.
static Value *charactersOf(IRBuilderBase &B, Value *Object, bool IsLibcxx) {
  if (!IsLibcxx)
    return B.CreateLoad(B.getPtrTy(), Object);
  // A short string has them inside, and its lowest bit clear.
  Value *IsLong =
      B.CreateTrunc(B.CreateLoad(B.getInt8Ty(), Object), B.getInt1Ty());
  Value *Outside =
      B.CreateLoad(B.getPtrTy(), B.CreatePtrAdd(Object, B.getInt64(16)));
  return B.CreateSelect(IsLong, Outside, Object);
}

/// The characters may be in a mapping even if the string is not: a program can
/// replace operator new.
static void markStdString(CallBase &Call, const Effect &E, Marker &Marks) {
  Value *Object = Call.getArgOperand(E.Pointer);
  Marks.remark(Call, "Marked", "marked a std::string");
  const bool IsLibcxx = Call.getCalledOperand()->getName().contains("St3__1");
  IRBuilder<> Before(&Call);
  Value *OldData = ConstantPointerNull::get(Before.getPtrTy());
  Value *Kept = Marks.bytes(0);
  if (E.How == Appended) {
    OldData = charactersOf(Before, Object, IsLibcxx);
    // In both libraries, the size of a long string is its second word.
    Kept = Before.CreateLoad(
        Before.getInt64Ty(),
        Before.CreatePtrAdd(Object, Marks.bytes(sizeof(char *))));
  }
  const bool IsSized = E.How == String || E.How == Extracted;
  const auto Mark = [&](IRBuilderBase &B) {
    SmallVector<Value *, 2> Pointers{charactersOf(B, Object, IsLibcxx)};
    if (Marks.mayBeManaged(Object))
      Pointers.push_back(Object);
    Marks.enterIfReaches(B, Pointers);
    Marks.callRuntime(B,
                      IsLibcxx ? "__snapshot_store_libcxx_string"
                               : "__snapshot_store_std_string",
                      B.getVoidTy(),
                      {Object, IsSized ? Pointers[0] : OldData, Kept});
  };
  emitAfter(Call, Mark);
  if (auto *Invoke = dyn_cast<InvokeInst>(&Call); Invoke && E.How == Extracted)
    emitOnUnwind(*Invoke, Mark);
}

/// Whether commits may come and go while \p Call is half way through \p E.
static bool takesAWhile(const CallBase &Call, const Effect &E) {
  if (E.Speed != Pace::AsFlagsSay)
    return E.Speed == Pace::Slow;
  // The flags follow the length, and in a fortified call the buffer's size.
  const unsigned Index =
      Call.getCalledOperand()->getName().ends_with("_chk") ? 4 : 3;
  const auto *Flags = Index < Call.arg_size()
                          ? dyn_cast<ConstantInt>(Call.getArgOperand(Index))
                          : nullptr;
  return !Flags || (Flags->getLimitedValue() & MSG_WAITALL) != 0;
}

/// Marks \p E, and adds the arguments that must be lent to \p Arguments. This
/// leaves \p Call where it is; the atomic effect, which does not, comes last.
static void apply(CallBase &Call, const Effect &E, Marker &Marks,
                  Lent &Arguments) {
  const auto AddFrom = [&](unsigned First) {
    for (unsigned Index = First; Index < Call.arg_size(); ++Index)
      Arguments.Unknowns.push_back(Index);
  };
  if (E.How == Rest)
    return AddFrom(E.Pointer);

  if (takesAWhile(Call, E))
    Arguments.Buffers.push_back(E.Pointer);

  Value *Pointer = Call.getArgOperand(E.Pointer);
  switch (E.How) {
  case Unknown:
    return Arguments.Unknowns.push_back(E.Pointer);
  case Format:
    if (hasPercentN(Pointer))
      AddFrom(E.Pointer + 1);
    return;
  case Token:
    return markCString(Call, &Call, Marks);
  case Scanned:
    return lendScanned(Call, E.Pointer, Marks);
  case String:
  case Extracted:
  case Appended:
  case Regrown:
    return markStdString(Call, E, Marks);
  default:
    break;
  }

  if (!Marks.needsMark(Call, Pointer))
    return;
  IRBuilder<> Before(&Call);
  if (E.How == CString)
    markCString(Call, Pointer, Marks);
  else if (E.How == Mutex)
    Marks.markAfter(Call, Pointer, Marks.bytes(Marks.processor().MutexSize));
  else if (E.How == Atomic)
    Marks.markAtomic(Call, Pointer, limitOf(Before, Call, E));
  else
    markRange(Call, E, Marks);
}

/// Whether \p Call only sleeps on a word, or wakes those who do. To lend the
/// word would make every commit scan pages for as long as a thread sleeps.
static bool isFutexWaitOrWake(const CallBase &Call, StringRef Name,
                              const Processor &Target) {
  Name.consume_front("__snapshot_");
  if (Name != "syscall" || Call.arg_size() < 3)
    return false;
  const auto *Number = dyn_cast<ConstantInt>(Call.getArgOperand(0));
  const auto *Operation = dyn_cast<ConstantInt>(Call.getArgOperand(2));
  return Number && Operation && Number->equalsInt(Target.FutexCall) &&
         is_contained(
             {FUTEX_WAIT, FUTEX_WAKE, FUTEX_WAIT_BITSET, FUTEX_WAKE_BITSET},
             static_cast<int>(Operation->getLimitedValue()) & FUTEX_CMD_MASK);
}

bool annotateStreamWrites(Module &M) {
  bool Changed = false;
  for (Function &F : M) {
    if (!F.getName().starts_with(
            "_ZNSt3__115basic_streambufIcNS_11char_traitsIcEEE5sputnB"))
      continue;
    for (Instruction &I : instructions(F)) {
      auto *Call = dyn_cast<CallBase>(&I);
      if (Call && Call->isIndirectCall() && Call->arg_size() == 3) {
        Call->addParamAttr(1, Attribute::ReadOnly);
        Changed = true;
      }
    }
  }
  return Changed;
}

bool markLibraryCall(CallBase &Call, Marker &Marks) {
  const auto *Callee = dyn_cast<Function>(Call.getCalledOperand());
  if (!Callee || !Callee->isDeclarationForLinker())
    return false;
  const StringRef Name = GlobalValue::dropLLVMManglingEscape(Callee->getName());
  if (isFutexWaitOrWake(Call, Name, Marks.processor()))
    return true;
  const Effects *Known = findKnownCall(Name);
  if (!Known || (Call.isMustTailCall() && !Known->empty()) ||
      !all_of(*Known, [&](const Effect &E) { return fits(Call, E); }))
    return false;

  if (Known->size() == 1 && Known->front().How == Whole &&
      Known->front().Speed == Pace::Quick && canCopy(Call)) {
    Value *Pointer = Call.getArgOperand(Known->front().Pointer);
    IRBuilder<> Before(&Call);
    if (Marks.needsMark(Call, Pointer))
      Marks.markCopy(Call, Pointer, limitOf(Before, Call, Known->front()));
    return true;
  }

  const bool NeedsCleanup =
      isa<CallInst>(Call) && !Call.doesNotThrow() &&
      any_of(*Known, [](const Effect &E) { return E.How == Extracted; });
  CallBase &Site = NeedsCleanup ? toInvoke(cast<CallInst>(Call)) : Call;
  Lent Arguments;
  for (const Effect &E : *Known)
    apply(Site, E, Marks, Arguments);
  lendArguments(Site, Arguments, Marks);
  return true;
}

} // namespace snapshot
