#include "landings.h"

#include <cstdint>
#include <map>

namespace snapshot::crash {
namespace {

Landing nth_landing(const std::vector<Cell>& cells, std::size_t number) {
  Landing landing;
  for (const Cell& cell : cells) {
    landing.push_back(number % (cell.changes + 1));
    number /= cell.changes + 1;
  }
  return landing;
}

// A coin for each cell would almost never leave a record whole, or tear just one word of it. So
// each group first draws the shape of its fate.
enum class Shape : std::uint8_t { none, all, one, all_but_one, prefix, suffix, coins, count };

bool lands_whole(Shape shape, std::size_t index, std::size_t chosen) {
  return shape == Shape::all || (shape == Shape::all_but_one && index != chosen) ||
         (shape == Shape::prefix && index < chosen) || (shape == Shape::suffix && index > chosen);
}

void draw_group(const std::vector<Cell>& cells, const std::vector<std::size_t>& group,
                Random& random, Landing& landing) {
  const auto shape = static_cast<Shape>(random.below(static_cast<unsigned>(Shape::count)));
  const std::size_t chosen = random.below(group.size());
  for (std::size_t index = 0; index < group.size(); ++index) {
    const unsigned changes = cells[group[index]].changes;
    unsigned& landed = landing[group[index]];
    if (lands_whole(shape, index, chosen)) {
      landed = changes;
    } else if (shape == Shape::coins) {
      landed = random.between(0, changes);
    } else if (index == chosen && shape != Shape::none) {
      landed = random.below(changes) + (shape == Shape::one ? 1 : 0);
    }
  }
}

}  // namespace

std::size_t count_landings(const std::vector<Cell>& cells) {
  std::size_t count = 1;
  for (const Cell& cell : cells) {
    if (__builtin_mul_overflow(count, cell.changes + 1, &count)) return SIZE_MAX;
  }
  return count;
}

std::vector<Landing> choose_landings(const std::vector<Cell>& cells, std::size_t most,
                                     Random& random) {
  std::vector<Landing> landings;
  if (const std::size_t count = count_landings(cells); count <= most) {
    while (landings.size() < count) landings.push_back(nth_landing(cells, landings.size()));
    return landings;
  }
  std::map<decltype(Cell::group), std::vector<std::size_t>> groups;
  for (std::size_t index = 0; index < cells.size(); ++index) {
    groups[cells[index].group].push_back(index);
  }
  // The first stays empty: losing everything is the sharpest test of durability.
  landings.resize(most, Landing(cells.size()));
  for (std::size_t index = 1; index < most; ++index) {
    for (const auto& [key, group] : groups) draw_group(cells, group, random, landings[index]);
  }
  return landings;
}

}  // namespace snapshot::crash
