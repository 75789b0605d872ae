// Marks what a loop writes without gaps as one range, when the loop ends.
#pragma once

#include "Stores.h"

namespace snapshot {

/// Whether the mark of \p Group can wait for the end of its innermost loop.
bool isDense(const StoreGroup &Group, LoopAnalyses &Analyses);

/// Marks the dense ones of \p Groups, and removes them. This outdates
/// \p Analyses.
void markDenseLoops(llvm::SmallVectorImpl<StoreGroup> &Groups,
                    LoopAnalyses &Analyses, Marker &Marks);

} // namespace snapshot
