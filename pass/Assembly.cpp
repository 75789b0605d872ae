#include "Assembly.h"

#include "Escape.h"
#include "Marker.h"

#include "llvm/IR/InlineAsm.h"

using namespace llvm;

namespace snapshot {

/// Returns false if the output has no fixed size, as in `"=m"(*(char (*)[])p)`.
static bool markOutput(CallBase &Call, unsigned Index, bool IsAtomic,
                       Marker &Marks) {
  Type *Output = Call.getParamElementType(Index);
  if (!Output->isSized() || Output->isScalableTy() || Marks.sizeOf(Output) == 0)
    return false;
  Value *Pointer = Call.getArgOperand(Index);
  Value *Length = Marks.bytes(Marks.sizeOf(Output));
  if (!Marks.needsMark(Call, Pointer))
    return true;
  if (IsAtomic)
    Marks.markAtomic(Call, Pointer, Length);
  else
    Marks.markAfter(Call, Pointer, Length);
  return true;
}

void markAssembly(CallBase &Call, Marker &Marks) {
  const auto &Code = *cast<InlineAsm>(Call.getCalledOperand());
  const StringRef Text = Code.getAsmString();
  // Only a barrier for the optimizer.
  if (Text.trim().empty())
    return;
  const bool ClobbersMemory =
      StringRef(Code.getConstraintString()).contains("~{memory}");

  SmallVector<const Value *, 4> Outputs;
  SmallVector<unsigned, 4> Unknowns;
  unsigned Next = 0;
  for (const InlineAsm::ConstraintInfo &Operand : Code.ParseConstraints()) {
    if (!Operand.hasArg())
      continue;
    const unsigned Index = Next++;
    const Value *Argument = Call.getArgOperand(Index);
    if (Operand.Type == InlineAsm::isOutput) {
      Outputs.push_back(Argument);
      if (!markOutput(Call, Index, Marks.processor().IsAtomicAssembly(Text),
                      Marks))
        Unknowns.push_back(Index);
    } else if (!Operand.isIndirect ||
               (ClobbersMemory && !is_contained(Outputs, Argument))) {
      // A "+m" operand is an output and an input. Any other "m" input is only
      // read, unless the code says that it changes more than its outputs.
      Unknowns.push_back(Index);
    }
  }
  lendArguments(Call, {Unknowns}, Marks);
}

} // namespace snapshot
