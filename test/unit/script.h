// What a program does to one file, and in which conditions.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <ostream>
#include <vector>

#include "base/extent.h"
#include "faults.h"
#include "scratch.h"
#include "user/settings.h"

namespace snapshot::test {

// Enough for a commit of several records.
inline constexpr std::uint64_t longest_file = 48 * block_size;  // Whole pages of any size.
inline constexpr std::uint64_t first_length = (20 * block_size) + 100;

// Each with how often a random script has it.
// clang-format off
#define SNAPSHOT_ACTIONS(X)                                                                \
  X(store, 12) X(scatter, 1) X(escaped_store, 2) X(worker_store, 4) X(passing_store, 1)    \
  X(commit, 4) X(relaxed_commit, 3) X(thread_commit, 4) X(worker_commit, 3) X(rollback, 3) \
  X(write, 4) X(read, 2) X(truncate, 4) X(allocate, 1) X(punch, 1) X(map, 3) X(unmap, 3)   \
  X(remap, 2) X(rename, 1) X(link, 1) X(unlink, 1) X(close, 1) X(close_all, 1) X(crash, 3)
// clang-format on

enum class Action : std::uint8_t {
#define SNAPSHOT_ACTION(name, weight) name,
  SNAPSHOT_ACTIONS(SNAPSHOT_ACTION)
#undef SNAPSHOT_ACTION
};

// Any numbers are valid: an action fits them to the file, its mappings and its names. One that
// needs a descriptor or a mapping first makes it.
struct Step {
  Action action = Action::store;
  std::uint64_t at = 0;
  std::uint64_t size = 0;
};

using Script = std::vector<Step>;

inline std::ostream& operator<<(std::ostream& out, const Step& step) {
#define SNAPSHOT_ACTION(name, weight) #name,
  constexpr std::array names = {SNAPSHOT_ACTIONS(SNAPSHOT_ACTION)};
#undef SNAPSHOT_ACTION
  return out << '{' << names.at(static_cast<std::size_t>(step.action)) << ", " << step.at << ", "
             << step.size << '}';
}

// What the program does about a call that a fault made fail.
enum class Reaction : std::uint8_t { retry, crash, roll_back };

struct Conditions {
  user::Media media = user::Media::file;
  user::Tracking tracking = user::Tracking::automatic;
  std::filesystem::path folder = in_memory;
  bool has_userfaultfd = true;
  Fault fault = {};
  Reaction reaction = Reaction::retry;
  bool forgets_last_byte = false;  // Of each mark: a writer that is wrong on purpose.
};

}  // namespace snapshot::test
