// A commit as a value: what it puts in the file, and how far it has come.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "arch/arch.h"
#include "arch/mark.h"
#include "base/extent.h"
#include "log/format.h"
#include "log/record_builder.h"
#include "log/roster.h"

namespace snapshot::engine {

// New bytes for a part of one block of the file. They are in the working copy, where other threads
// may be storing to them, so an engine reads each byte once, with arch::copy_unseen.
struct Change {
  Extent target;
  const std::byte* bytes = nullptr;
};

// No two overlap.
using Changes = std::span<const Change>;

// How a commit is made durable. The engine chooses this when it prepares the commit.
enum class Method : std::uint8_t {
  none,      // It changes nothing.
  batched,   // Disk: its records wait for a flush that other commits may share.
  streamed,  // Disk: it is flushed and applied at once, before any other commit.
  in_place,  // Disk: its bytes go only to the file, where there were holes.
  series,    // Persistent memory: a redo record.
  deferred,  // Persistent memory under a pin: a redo record, which reaches the file later.
  undo,      // Persistent memory: undo records, and then the file itself.
};

struct Commit {
  Changes changes;
  // Parts of the file that become holes. No change lies in one.
  std::span<const Extent> holes;
  // The file's length after the commit. No change lies past it.
  std::uint64_t length = 0;
  // 0 if the commit has the engine to itself, or else a lane that Engine::open_lane gave.
  unsigned lane = 0;
  bool is_relaxed = false;
  // If it is this file's part in a commit of several. Its peers' facts are known when it is
  // written.
  const log::Roster* roster = nullptr;

  // The engine fills these in, though a standby may ask for a higher number than the next. A commit
  // that changes nothing has the number of the last. Those in lanes run side by side in no order,
  // so they are only counted.
  Method method = Method::none;
  std::uint64_t number = 0;
};

// The marks in one thread's ring, as it made them. They may overlap, and lie anywhere.
struct Marks {
  const arch::MarkRing& ring;
  std::uint64_t first = 0;
  std::uint64_t end = 0;
  Extent window;  // A part of the file whose working copy is at `bytes`.
  const std::byte* bytes = nullptr;

  Extent operator[](std::uint64_t at) const { return ring[at]; }
  [[nodiscard]] const std::byte* bytes_at(std::uint64_t offset) const {
    return bytes + (offset - window.start);
  }
};

// Starts a record with as many changes as fit, and returns how many.
template <class Source>  // const std::byte*(const Change&): the bytes to log.
std::size_t fill(log::RecordBuilder& record, Changes changes, Source source) {
  log::RecordBuilder::Entries entries(record);
  std::size_t count = 0;
  while (count < changes.size() && entries.add(changes[count].target, source(changes[count]))) {
    ++count;
  }
  return count;
}

inline std::size_t fill_with_new_bytes(log::RecordBuilder& record, Changes changes) {
  return fill(record, changes, [](const Change& change) { return change.bytes; });
}

// The same for marks. It fails if they do not all fit, or if one is not within their window.
// Entries that overlap do no harm: the later wins, here and in recovery.
[[gnu::always_inline]] inline bool fill_with_marks(log::RecordBuilder& record, const Marks& marks) {
  log::RecordBuilder::Entries entries(record);
  const auto add = [&](Extent mark) {
    return mark.start >= marks.window.start && mark.end() <= marks.window.end() &&
           (mark.start % block_size) + mark.length <= block_size &&
           entries.add(mark, marks.bytes_at(mark.start));
  };
  for (std::uint64_t at = marks.first; at != marks.end; ++at) {
    const Extent mark = marks[at];
    // Most are of one word, and a shorter loop has more cache misses under way at once.
    if (mark.length == word_size ? add({mark.start, word_size}) : add(mark)) continue;
    for (const Extent piece : Pieces(mark, block_size)) {
      if (!add(piece)) return false;
    }
  }
  return true;
}

// Starts a record of holes with as many as fit, and returns how many.
inline std::size_t fill_with_holes(log::RecordBuilder& record, std::span<const Extent> holes) {
  log::RecordBuilder::Entries entries(record);
  std::size_t count = 0;
  while (count < holes.size() &&
         entries.add({holes[count].start, word_size}, bytes_of(holes[count].length).data())) {
    ++count;
  }
  return count;
}

inline std::uint64_t size_of_entries(Changes changes) {
  std::uint64_t size = 0;
  for (const Change& change : changes) size += log::entry_size(change.target.length);
  return size;
}

// The most that the records of these changes and holes take in a log.
inline std::uint64_t size_in_log(Changes changes, std::span<const Extent> holes) {
  return log::size_of_records(size_of_entries(changes)) +
         (holes.empty() ? 0 : log::size_of_records(holes.size() * log::entry_size(word_size)));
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
