// Runs threads one at a time and picks the next from a seed, so that a race can be run again. The
// turn passes at each event of the trace, and wherever the runtime would wait for another thread.
#pragma once

#include <functional>
#include <vector>

#include "random.h"

namespace snapshot::crash {

// Runs each body on a thread of its own, and returns when all have ended.
void run_interleaved(const std::vector<std::function<void()>>& bodies, Random& random);

// May let other threads run. Outside run_interleaved it does nothing.
void offer_turn();

}  // namespace snapshot::crash
