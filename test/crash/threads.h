// Scenarios in which threads commit bytes of their own, which lie side by side even within a word.
#pragma once

#include "program.h"

namespace snapshot::crash {

// With SNAPSHOT_THREAD.
void thread_commits(Program& program);
// Of the whole file.
void group_commits(Program& program);
// Of every kind, relaxed too.
void mixed_threads(Program& program);
// With SNAPSHOT_THREAD, while one thread changes the length and commits the whole file.
void threads_and_lengths(Program& program);
// Here the threads hand the same bytes to each other, as under a lock.
void threads_take_turns(Program& program);
// They commit the whole file in turn, so one ends the series whose lines the other has flushed.
void threads_share_a_series(Program& program);

}  // namespace snapshot::crash
