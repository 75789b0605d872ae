// Emits the inline check, and the calls to the runtime that it guards.
#pragma once

#include "Filter.h"
#include "Processor.h"

#include "llvm/ADT/SmallPtrSet.h"
#include "llvm/IR/IRBuilder.h"

namespace snapshot {

/// What the parts of the pass use to change one function.
class Marker {
public:
  Marker(llvm::Function &F, bool KeepsIntrinsics);

  const Processor &processor() const { return Target; }

  /// Whether memory intrinsics must stay for a later pass.
  bool keepsIntrinsics() const { return KeepsIntrinsics; }

  /// Whether \p I's write through \p Pointer needs a mark. Says so in a remark.
  bool needsMark(const llvm::Instruction &I, const llvm::Value *Pointer);
  bool mayBeManaged(const llvm::Value *Pointer) {
    return Pointers.mayBeManaged(Pointer);
  }
  void remark(const llvm::Instruction &I, llvm::StringRef Name,
              const llvm::Twine &Text) const;

  /// The writes of \p Block are known not to reach a mapping.
  void exempt(const llvm::BasicBlock &Block) { Exempt.insert(&Block); }
  bool isExempt(const llvm::BasicBlock &Block) const {
    return Exempt.contains(&Block);
  }

  /// Emits a test of whether any part of the objects that \p Pointers lead to
  /// may be in a mapping.
  llvm::Value *checkObjects(llvm::IRBuilderBase &B,
                            llvm::ArrayRef<llvm::Value *> Pointers);

  /// Moves \p B into a new cold block that runs only if one of \p Pointers is
  /// in a managed granule.
  void enterIfManaged(llvm::IRBuilderBase &B,
                      llvm::ArrayRef<llvm::Value *> Pointers);

  /// The same for ranges that begin at \p Pointers, and may be so long that
  /// they run from other memory into a mapping.
  void enterIfReaches(llvm::IRBuilderBase &B,
                      llvm::ArrayRef<llvm::Value *> Pointers);

  /// Returns a copy of \p I that runs in its place if one of \p Pointers is in
  /// a managed granule. What is put around the copy costs the usual path no
  /// register and no tail call.
  llvm::Instruction *copyIfManaged(llvm::Instruction &I,
                                   llvm::ArrayRef<llvm::Value *> Pointers);

  /// Marks \p Length bytes at \p Pointer, with no check.
  void mark(llvm::IRBuilderBase &B, llvm::Value *Pointer, llvm::Value *Length);
  /// Marks them after \p I, behind a check.
  void markAfter(llvm::Instruction &I, llvm::Value *Pointer,
                 llvm::Value *Length);
  /// Brackets the atomic write \p I.
  void markAtomic(llvm::Instruction &I, llvm::Value *Pointer,
                  llvm::Value *Length);
  /// Marks \p Call, which writes all of a range that may be long.
  void markCopy(llvm::CallBase &Call, llvm::Value *Pointer,
                llvm::Value *Length);
  /// Tells the runtime of a write that is about to begin, if it is long.
  void announce(llvm::IRBuilderBase &B, llvm::Value *Pointer,
                llvm::Value *Length);

  /// Calls a function of runtime/abi/abi.h or runtime/api/library.
  llvm::CallInst *callRuntime(llvm::IRBuilderBase &B, llvm::StringRef Name,
                              llvm::Type *Result,
                              llvm::ArrayRef<llvm::Value *> Arguments);
  bool callsRuntime() const { return CallsRuntime; }

  llvm::ConstantInt *bytes(uint64_t Count) const;
  uint64_t sizeOf(llvm::Type *Stored) const;

  /// The landing pad that ends loans, once a call has needed it.
  llvm::BasicBlock *LoanCleanup = nullptr;

private:
  /// Emits the inline check. \p Any is a byte that makes it true if nonzero.
  llvm::Value *check(llvm::IRBuilderBase &B,
                     llvm::ArrayRef<llvm::Value *> Pointers,
                     llvm::Value *Any = nullptr);
  /// Emits the cheapest check that answers for \p Length bytes.
  llvm::Value *checkRange(llvm::IRBuilderBase &B, llvm::Value *Pointer,
                          llvm::Value *Length);

  llvm::Module &M;
  const Processor &Target;
  bool KeepsIntrinsics;
  bool WantsRemarks;
  bool CallsRuntime = false;
  Filter Pointers;
  llvm::SmallPtrSet<const llvm::BasicBlock *, 8> Exempt;
};

/// Moves \p B into a new cold block that runs only if \p Condition holds.
void enterIf(llvm::IRBuilderBase &B, llvm::Value *Condition);

/// The number of bytes from \p Low to \p High.
llvm::Value *distance(llvm::IRBuilderBase &B, llvm::Value *Low,
                      llvm::Value *High);

/// Whether a second copy of \p I may stand beside it.
bool canCopy(const llvm::Instruction &I);

/// Returns a cold copy of \p I that runs in its place if \p Condition holds.
llvm::Instruction *copyIf(llvm::Instruction &I, llvm::Value *Condition);

/// Puts a new block on one edge of \p Terminator.
llvm::BasicBlock *splitEdge(llvm::Instruction &Terminator, unsigned Edge);

/// Calls \p Emit with a builder at each place where \p I has just ended, other
/// than by an exception.
void emitAfter(llvm::Instruction &I,
               llvm::function_ref<void(llvm::IRBuilderBase &)> Emit);

/// Calls \p Emit with a builder where an exception has just left \p Call.
void emitOnUnwind(llvm::InvokeInst &Call,
                  llvm::function_ref<void(llvm::IRBuilderBase &)> Emit);

/// Calls \p Emit with a builder at each place where \p Call has just ended, and
/// before it if an exception could leave the function straight from it.
void emitHoweverItEnds(llvm::CallBase &Call,
                       llvm::function_ref<void(llvm::IRBuilderBase &)> Emit);

/// Adds a landing pad that sends every exception on to the caller.
llvm::BasicBlock &addCleanup(llvm::Function &F);

/// Replaces \p Call with an invoke whose exceptions go on to the caller.
llvm::InvokeInst &toInvoke(llvm::CallInst &Call);

/// Weights for a branch whose first successor handles a managed pointer.
llvm::MDNode *coldWeights(llvm::LLVMContext &Context);

} // namespace snapshot
