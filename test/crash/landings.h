// Picks the power cuts to try at one point.
#pragma once

#include <cstddef>
#include <vector>

#include "device.h"
#include "random.h"

namespace snapshot::crash {

// The number of landings, or SIZE_MAX if it is at least that.
std::size_t count_landings(const std::vector<Cell>& cells);

// Every landing, if there are at most `most`. Otherwise that many, drawn at random.
std::vector<Landing> choose_landings(const std::vector<Cell>& cells, std::size_t most,
                                     Random& random);

}  // namespace snapshot::crash
