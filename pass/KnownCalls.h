// What functions of libc, libstdc++ and libc++ do with the pointers that they
// are given.
#pragma once

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

namespace snapshot {

/// How much a function writes through an argument. The "limit" is Effect::Size
/// times the arguments Effect::Counts.
enum class Extent {
  Whole,    ///< The limit.
  Mutex,    ///< A pthread_mutex_t, whose size depends on the processor.
  Atomic,   ///< The limit, in a way that other threads may see at once.
  AtMost,   ///< Any part of the limit, which is signed.
  Returned, ///< As many bytes as it returns, within the limit.
  Printed,  ///< Those and a terminator, within the limit if there is one.
  Items,    ///< As many items as it returns and part of another, likewise.
  Through, ///< Up to the pointer that it returns, or the limit if that is null.
  Between, ///< As many bytes as lie between the two pointers Effect::Counts.
  CString, ///< The string that is there afterwards.
  Token,   ///< The string that it returns.
  String,  ///< A std::string and its characters.
  Extracted, ///< The same, even if it throws.
  Appended,  ///< A std::string, and the characters past its old end.
  Regrown,   ///< A std::string and all of its buffer.
  Format,    ///< Nothing, unless this printf format has a %n.
  Scanned,   ///< Anything, through this va_list. A scanf format precedes it.
  Unknown,   ///< Anything.
  Rest,      ///< Anything, through this argument and all that follow.
};

/// Whether a function may wait, or call back, between one write and another.
enum class Pace {
  Quick,
  Slow,
  AsFlagsSay, ///< Slow with MSG_WAITALL.
};

struct Effect {
  Extent How;
  unsigned Pointer; ///< The argument that it writes through.
  unsigned Size = 1;
  llvm::SmallVector<unsigned, 2> Counts = {};
  Pace Speed = Pace::Quick;
};

/// All that a function writes. It only reads through its other arguments.
using Effects = llvm::SmallVector<Effect, 2>;

/// Returns null if nothing is known of \p Symbol.
const Effects *findKnownCall(llvm::StringRef Symbol);

} // namespace snapshot
