// Puts the passes into the pipeline of the compiler that loads the plugin.

#include "Compat.h"
#include "Instrument.h"
#include "Library.h"
#include "Linkage.h"

#include "llvm/Passes/PassBuilder.h"
#include SNAPSHOT_PASS_PLUGIN_HEADER

#include <cstdio>
#include <cstdlib>

using namespace llvm;

// Weak, since LLVM 15 and older lack it.
extern "C" [[gnu::weak]] void LLVMGetVersion(unsigned *Major, unsigned *Minor,
                                             unsigned *Patch);

namespace {

/// Notes what inlining would hide.
struct PreparePass : PassInfoMixin<PreparePass> {
  static PreservedAnalyses run(Module &M, ModuleAnalysisManager &) {
    bool Changed = snapshot::isolateOptedOut(M);
    Changed |= snapshot::annotateStreamWrites(M);
    return Changed ? PreservedAnalyses::none() : PreservedAnalyses::all();
  }
  static bool isRequired() { return true; }
};

struct SnapshotPass : PassInfoMixin<SnapshotPass> {
  explicit SnapshotPass(bool Optimize) : Optimize(Optimize) {}

  PreservedAnalyses run(Module &M, ModuleAnalysisManager &Manager) const {
    snapshot::instrumentModule(
        M,
        Manager.getResult<FunctionAnalysisManagerModuleProxy>(M).getManager(),
        Optimize);
    return PreservedAnalyses::none();
  }
  static bool isRequired() { return true; }

  bool Optimize;
};

void registerPasses(PassBuilder &Builder) {
  Builder.registerPipelineStartEPCallback(
      [](ModulePassManager &Passes, OptimizationLevel) {
        Passes.addPass(PreparePass());
      });
  // With LTO this is the end of the compile step, so the linker needs no
  // plugin. If it has one, it finds the functions already instrumented.
  Builder.registerOptimizerLastEPCallback(
      [](ModulePassManager &Passes, OptimizationLevel Level, auto...) {
        Passes.addPass(SnapshotPass(Level != OptimizationLevel::O0));
      });
  Builder.registerPipelineParsingCallback(
      [](StringRef Name, ModulePassManager &Passes,
         ArrayRef<PassBuilder::PipelineElement>) {
        if (Name != "snapshot")
          return false;
        Passes.addPass(PreparePass());
        Passes.addPass(SnapshotPass(/*Optimize=*/true));
        return true;
      });
}

/// Ends the compiler if it is of another major. Returning is not safe: even
/// the size of the structure that describes a plugin differs.
void requireMatchingLLVM() {
  unsigned Major = 0;
  if (LLVMGetVersion)
    LLVMGetVersion(&Major, nullptr, nullptr);
  if (Major == LLVM_VERSION_MAJOR)
    return;
  std::fprintf(stderr,
               "snapshot: this plugin is for LLVM %d, but the compiler is LLVM "
               "%s; use clang-%d, or the plugin for this compiler\n",
               LLVM_VERSION_MAJOR,
               Major ? std::to_string(Major).c_str() : "15 or older",
               LLVM_VERSION_MAJOR);
  std::_Exit(EXIT_FAILURE);
}

} // namespace

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  requireMatchingLLVM();
  return {LLVM_PLUGIN_API_VERSION, "Snapshot", SNAPSHOT_VERSION,
          registerPasses};
}
