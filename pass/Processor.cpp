#include "Processor.h"

#include "AArch64.h"
#include "X86.h"

#include "llvm/IR/Module.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

namespace snapshot {

const Processor &processorOf(const Module &M) {
  return Triple(M.getTargetTriple()).isAArch64() ? aarch64::Description
                                                 : x86::Description;
}

} // namespace snapshot
