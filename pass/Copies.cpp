#include "Copies.h"

#include "Marker.h"
#include "abi/abi.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace snapshot {

static bool isSanitized(const Function &F) {
  return any_of(F.getAttributes().getFnAttrs(), [](Attribute A) {
    return A.isEnumAttribute() &&
           Attribute::getNameFromAttrKind(A.getKindAsEnum())
               .starts_with("sanitize_");
  });
}

bool needsIntrinsics(const Module &M) {
  // clang sets this flag, to either value, for both kinds of LTO.
  return M.getModuleFlag("EnableSplitLTOUnit") || any_of(M, isSanitized);
}

/// The function of runtime/abi/abi.h that does what \p Copy does, if any.
static StringRef replacementOf(const MemIntrinsic &Copy) {
  switch (Copy.getIntrinsicID()) {
  case Intrinsic::memcpy:
    return "__snapshot_copy";
  case Intrinsic::memmove:
    return "__snapshot_move";
  case Intrinsic::memset:
    return "__snapshot_fill";
  default:
    return "";
  }
}

bool isDelegated(const Instruction &I, const Marker &Marks) {
  const auto *Copy = dyn_cast<MemIntrinsic>(&I);
  if (!Copy || Marks.keepsIntrinsics() || replacementOf(*Copy).empty())
    return false;
  const auto *Length = dyn_cast<ConstantInt>(Copy->getLength());
  const auto *Transfer = dyn_cast<MemTransferInst>(Copy);
  return (!Length || Length->getValue().uge(abi::long_write)) &&
         Copy->getDestAddressSpace() == 0 &&
         (!Transfer || Transfer->getSourceAddressSpace() == 0);
}

static void delegate(MemIntrinsic &Copy, Marker &Marks) {
  IRBuilder<> B(&Copy);
  Value *Source = Copy.getArgOperand(1);
  if (isa<MemSetInst>(Copy))
    Source = B.CreateZExt(Source, B.getInt32Ty());
  Value *Length = B.CreateZExt(Copy.getLength(), B.getInt64Ty());
  CallInst *Call = Marks.callRuntime(B, replacementOf(Copy), B.getVoidTy(),
                                     {Copy.getRawDest(), Source, Length});
  Call->removeFnAttr(Attribute::Cold);
  Call->setTailCall(Copy.isTailCall());
  Copy.eraseFromParent();
}

void delegateCopies(Function &F, Marker &Marks) {
  for (Instruction &I : make_early_inc_range(instructions(F)))
    if (isDelegated(I, Marks))
      delegate(cast<MemIntrinsic>(I), Marks);
}

} // namespace snapshot
