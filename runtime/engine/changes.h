// What a commit puts in the file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/extent.h"
#include "log/format.h"

namespace snapshot::engine {

// Bytes within one page of the file. Other threads may be storing to them, so an engine reads each
// once, with x86::copy_unseen.
struct Change {
  Extent target;
  const std::byte* bytes = nullptr;
};

// No two overlap.
using Changes = std::span<const Change>;

// What the entries for `changes` take in a log.
inline std::uint64_t size_in_log(Changes changes) {
  std::uint64_t size = 0;
  for (const Change& change : changes) size += log::entry_size(change.target.length);
  return size;
}

// Visits the first word, or part of a word, of at most `count` changes that are spread evenly.
template <class Visitor>  // void(std::size_t index, Extent target)
void for_each_sample(Changes changes, std::size_t count, Visitor visit) {
  const std::size_t stride = changes.size() <= count ? 1 : ((changes.size() - 1) / count) + 1;
  for (std::size_t index = 0; index < changes.size(); index += stride) {
    visit(index, changes[index].target.first(word_size));
  }
}

}  // namespace snapshot::engine
