#include "X86.h"

#include "Lanes.h"
#include "Marker.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace snapshot::x86 {

static uint64_t laneSize(const Value *Vector) {
  return Vector->getType()->getScalarSizeInBits() / 8;
}

/// The first \p Lanes bits of an AVX-512 mask, which may be an integer.
static Value *lowBits(IRBuilderBase &B, Value *Mask, unsigned Lanes) {
  if (Mask->getType()->isVectorTy())
    return Mask;
  return B.CreateBitCast(B.CreateTrunc(Mask, B.getIntNTy(Lanes)),
                         FixedVectorType::get(B.getInt1Ty(), Lanes));
}

/// A store whose lanes are enabled by the sign bits of \p Mask.
static void markBySign(IntrinsicInst &Call, Value *Pointer, Value *Mask,
                       uint64_t LaneSize, Marker &Marks) {
  const auto Signs = [&](IRBuilderBase &B) {
    auto *Lanes = FixedVectorType::get(
        B.getIntNTy(8 * LaneSize), Marks.sizeOf(Mask->getType()) / LaneSize);
    return B.CreateIsNeg(B.CreateBitCast(Mask, Lanes));
  };
  markMasked(Call, Pointer, Signs, LaneSize, Marks);
}

/// A store that narrows its lanes to the \p Letter of its name: b, w or d.
static void markNarrowing(IntrinsicInst &Call, char Letter, Marker &Marks) {
  const auto Mask = [&](IRBuilderBase &B) {
    return lowBits(B, Call.getArgOperand(2), laneCount(Call.getArgOperand(1)));
  };
  markMasked(Call, Call.getArgOperand(0), Mask,
             uint64_t{1} << StringRef("bwd").find(Letter), Marks);
}

static void markScatter(IntrinsicInst &Call, Marker &Marks) {
  Value *Indices = Call.getArgOperand(2);
  Value *Stored = Call.getArgOperand(3);
  const unsigned Lanes = std::min(laneCount(Indices), laneCount(Stored));
  const auto Pointers = [&](IRBuilderBase &B) {
    const auto *Scale = cast<ConstantInt>(Call.getArgOperand(4));
    return B.CreateGEP(B.getIntNTy(8 * Scale->getZExtValue()),
                       Call.getArgOperand(0), Indices);
  };
  const auto Mask = [&](IRBuilderBase &B) {
    return lowBits(B, Call.getArgOperand(1), Lanes);
  };
  // The indices may be whole addresses, so the base tells nothing.
  Marks.remark(Call, "Marked", "marked a scatter");
  markScattered(Call, Pointers, Mask, laneSize(Stored), Marks);
}

static void markZeroedLine(IntrinsicInst &Call, Marker &Marks) {
  constexpr int64_t LineSize = 64;
  Value *Pointer = Call.getArgOperand(0);
  if (!Marks.needsMark(Call, Pointer))
    return;
  IRBuilder<> B(&Call);
  Value *Line =
      B.CreateIntrinsic(Intrinsic::ptrmask, {B.getPtrTy(), B.getInt64Ty()},
                        {Pointer, B.getInt64(-LineSize)});
  Marks.markAfter(Call, Line, Marks.bytes(LineSize));
}

/// How many bytes the intrinsic writes through its first operand, or 0.
static uint64_t fixedSize(StringRef Name) {
  return StringSwitch<uint64_t>(Name)
      .Case("sse.stmxcsr", 4)
      .Case("directstore32", 4)
      .Case("directstore64", 8)
      .Case("mmx.movnt.dq", 8)
      .Case("movdir64b", 64)
      .Case("sttilecfg", 64)
      .StartsWith("fxsave", 464)
      .Default(0);
}

static bool markIntrinsic(IntrinsicInst &Call, Marker &Marks) {
  StringRef Name = Call.getCalledFunction()->getName();
  if (!Name.consume_front("llvm.x86.") || Call.arg_empty())
    return false;
  Value *First = Call.getArgOperand(0);

  if (const uint64_t Size = fixedSize(Name)) {
    if (Marks.needsMark(Call, First))
      Marks.markAfter(Call, First, Marks.bytes(Size));
  } else if (startsWithAny(Name,
                           {"aadd", "aand", "aor", "axor", "cmpccxadd"})) {
    if (Marks.needsMark(Call, First))
      Marks.markAtomic(Call, First, Marks.bytes(Name.ends_with("64") ? 8 : 4));
  } else if (startsWithAny(Name, {"avx.maskstore", "avx2.maskstore"})) {
    Value *Mask = Call.getArgOperand(1);
    markBySign(Call, First, Mask, laneSize(Mask), Marks);
  } else if (Name == "sse2.maskmov.dqu" || Name == "mmx.maskmovq") {
    markBySign(Call, Call.getArgOperand(2), Call.getArgOperand(1), 1, Marks);
  } else if (Name.starts_with("avx512.mask.pmov") && Name.contains(".mem.")) {
    markNarrowing(Call, Name.split(".mem.").first.back(), Marks);
  } else if (startsWithAny(Name, {"avx512.mask.scatter", "avx512.scatter"})) {
    markScatter(Call, Marks);
  } else if (Name == "clzero") {
    markZeroedLine(Call, Marks);
  } else {
    // LLVM takes these for writers only to keep them in order.
    return startsWithAny(Name, {"sse2.clflush", "clflushopt", "clwb",
                                "cldemote", "prefetch", "sse.ldmxcsr",
                                "sse3.monitor", "monitorx", "umonitor",
                                "fxrstor", "xrstor", "ldtilecfg", "tileload"});
  }
  return true;
}

static bool isAtomicAssembly(StringRef Text) {
  return Text.contains_insensitive("lock") || Text.contains_insensitive("xchg");
}

static uint64_t vaListSize(const Function &F) {
  return F.getCallingConv() == CallingConv::Win64 ? 8 : 24;
}

const Processor Description = {.MarkIntrinsic = markIntrinsic,
                               .IsAtomicAssembly = isAtomicAssembly,
                               .VaListSize = vaListSize,
                               .MutexSize = 40,
                               .FutexCall = 202};

} // namespace snapshot::x86
