// What differs between the supported versions of LLVM.
#pragma once

#include "llvm/Config/llvm-config.h"
#include "llvm/IR/Attributes.h"
#include "llvm/IR/DataLayout.h"
#include "llvm/IR/Instruction.h"

#if LLVM_VERSION_MAJOR >= 22
#define SNAPSHOT_PASS_PLUGIN_HEADER "llvm/Plugins/PassPlugin.h"
#else
#define SNAPSHOT_PASS_PLUGIN_HEADER "llvm/Passes/PassPlugin.h"
#endif

namespace snapshot::compat {

#if LLVM_VERSION_MAJOR >= 22
/// Where llvm.masked.store and llvm.masked.scatter have their mask.
inline constexpr unsigned MaskOperand = 2;
/// The attribute by which a function promises not to keep a pointer.
inline constexpr auto NoCapture = llvm::Attribute::Captures;
/// How LLVM's utilities are told to insert before \p I.
inline auto position(llvm::Instruction *I) { return I->getIterator(); }
#else
inline constexpr unsigned MaskOperand = 3;
inline constexpr auto NoCapture = llvm::Attribute::NoCapture;
inline auto position(llvm::Instruction *I) { return I; }
#endif

/// Makes a SCEVExpander that adds no LCSSA phis.
template <typename Expander, typename Evolution>
Expander makeExpander(Evolution &SE,
                      [[maybe_unused]] const llvm::DataLayout &Layout) {
#if LLVM_VERSION_MAJOR >= 22
  return Expander(SE, "snapshot", /*PreserveLCSSA=*/false);
#else
  return Expander(SE, Layout, "snapshot", /*PreserveLCSSA=*/false);
#endif
}

} // namespace snapshot::compat
