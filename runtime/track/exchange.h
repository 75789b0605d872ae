// How the processes that share a file get at each other's marks.
//
// Each thread's ring is on a sheet that all of them have mapped, and a commit takes the marks from
// there. A ring that fills is folded into a set that only its own process can see, so those marks
// also set the bits of their blocks in a filter, and another process compares the blocks.
//
// Other processes write all this, so nothing in it becomes an address before it is checked. Its
// atomics are sequentially consistent, so each process sees another's steps in the order written.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "base/extent_set.h"
#include "base/function_ref.h"
#include "base/status.h"
#include "os/file.h"
#include "track/dirty_set.h"
#include "track/sheet.h"

namespace snapshot::track {

// The part that is in shared memory, besides the sheets. It begins as zeros.
struct Commons {
  static constexpr std::uint32_t most_sheets = 512;
  static constexpr std::uint64_t sheets_size = most_sheets * Sheet::size;
  // The filter has a bit for each block of this much of a file, and then begins again.
  static constexpr std::uint64_t filter_span = gib;

  std::atomic<bool> has_doubt;  // Some writes have no mark, and no sheet says so.
  // A process has been killed, perhaps between a store and its mark. The next commit must compare
  // the whole file, but nobody can be counting on such a store.
  std::atomic<bool> must_compare;
  std::atomic<bool> has_leftovers;    // Marks have been taken, and perhaps not committed.
  std::atomic<std::uint32_t> folder;  // The one process that has added to the filter, if only one.
  std::atomic<std::uint64_t> harvests;  // How often the filter has been taken.
  std::atomic<std::uint32_t> sheets_used;
  std::array<std::atomic<std::uint32_t>, most_sheets> owners;
  std::array<std::atomic<std::uint64_t>, filter_span / block_size / 64> filter;
};

// One process's view of it. Unless a function says otherwise, the caller has the turn at the file.
class Exchange {
 public:
  explicit Exchange(Commons& commons) : commons_(commons) {}

  // The sheets lie in `file` from `offset` on. Others may be using them.
  Status map(const os::File& file, std::uint64_t offset);
  // `self` is this process's id among them, or 0 while it has none.
  void open(std::uint32_t self);
  void close();
  // It is relaxed, since the other threads are held between the opening and publish_lists.
  [[nodiscard]] bool is_open() const { return is_open_.load(std::memory_order_relaxed); }
  Commons& commons() { return commons_; }

  // Nobody may write the sheet during these two. The first needs no turn, and fails if all the
  // places for sheets are taken.
  bool publish(Sheet& sheet);
  static bool withdraw(Sheet& sheet);

  // These need no turn either. Marks that are about to leave a sheet go to the first. The second
  // follows, and returns the number of harvests so far. After the next, the marks are another's.
  void note(Extent mark);
  void note(const DirtySet& marks) {
    marks.for_each([&](Extent run) { note(run); });
  }
  enum class Keeper : std::uint8_t { this_process, nobody };
  std::uint64_t end_notes(Keeper keeper);
  [[nodiscard]] std::uint64_t harvests() const { return commons_.harvests; }

  // Whether other processes have left no mark and no doubt.
  [[nodiscard]] bool is_quiet() const;
  // Takes what they have left. It must come before this process's own lists are collected. `blocks`
  // gets those below `length` that must be compared, and `has_doubt` is set if all must.
  Status collect(DirtySet& marks, ExtentSet& blocks, std::uint64_t length, bool& has_doubt);

  // Whether any thread but `thread` of `process` may have made a change that is not committed. A
  // mark counts only if it `is_change`.
  bool has_changes_besides(std::uint32_t process, int thread,
                           FunctionRef<bool(Extent)> is_change) const;
  // These two are for a thread that has died. The second follows a rollback of all that it stored.
  Status copy_marks(std::uint32_t process, int thread, DirtySet& marks, std::uint64_t length) const;
  void drop_marks(std::uint32_t process, int thread);
  // These are for a process that has gone. The first puts its marks into the filter, and returns
  // whether they told of any change.
  bool keep_marks(std::uint32_t process, FunctionRef<bool(Extent)> is_change);
  void free_sheets(std::uint32_t process);

 private:
  template <class Visitor>  // void(Sheet&, std::uint32_t owner)
  void for_each_sheet(Visitor visit) const;
  [[nodiscard]] Sheet& sheet_at(std::uint32_t place) const;
  Status harvest(ExtentSet& blocks, std::uint64_t length);

  Commons& commons_;
  const os::File* file_ = nullptr;
  std::uint64_t offset_ = 0;
  Extent sheets_;  // Their addresses.
  std::atomic<std::uint32_t> self_ = 0;
  std::atomic<bool> is_open_ = false;
};

}  // namespace snapshot::track
