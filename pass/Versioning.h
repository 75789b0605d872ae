// Gives a loop a second version with no checks, which runs if none of the
// objects that the loop writes to is in a mapping.
#pragma once

namespace snapshot {

class LoopAnalyses;
class Marker;

/// The new blocks are not known to \p Analyses, which this outdates if it
/// returns true.
bool versionLoops(LoopAnalyses &Analyses, Marker &Marks);

} // namespace snapshot
