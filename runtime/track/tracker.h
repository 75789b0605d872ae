// All threads' dirty lists for one file.
//
// A tracker and its lists are never freed, only used again for another file. So a thread needs no
// lock to reach its list: at worst, one that races with the file's end leaves a needless mark.
#pragma once

#include <atomic>
#include <cstddef>

#include "base/status.h"
#include "track/dirty_list.h"
#include "track/dirty_set.h"

namespace snapshot::track {

class Tracker {
 public:
  // Hears of a store, or with an empty extent of a loan.
  using Listener = void(Tracker& tracker, Extent stored);

  explicit Tracker(Commons& commons) : exchange(commons), orphans_(*this, exchange) {}

  // Gives a list to a thread that has none, or returns null if memory or sheets have run out.
  DirtyList* claim_list(int thread);
  // Takes back the list of a thread that ends. Its marks go to the orphans, a list that belongs to
  // no thread, and stay there until the whole file is committed.
  void release_list(DirtyList& list);

  // Call this for a mark that has no list to go to.
  void doubt(Doubt why) {
    orphans_.doubt(why);
    exchange.commons().has_doubt = true;
  }

  // Call this before a mark or a loan, unless the thread's cursor leads to its list.
  void touch(Extent stored) {
    if (Listener* function = listener) [[unlikely]] {
      function(*this, stored);
    }
  }

  [[nodiscard]] bool has_lost_marks() const { return (orphans_.doubts() & lost) != 0; }

  // Only one thread at a time may call the functions below.

  // Call this before the page scan that it may call for.
  unsigned take_doubts();
  // Moves every mark made before the call to `set`.
  Status collect(DirtySet& set);
  // The same, but the marks stay where they are too.
  Status copy_marks(DirtySet& set);
  // Whether take_doubts would find any.
  [[nodiscard]] bool may_lack_marks() const;
  // Whether every mark made before the call is in the ring of `own`, and no write lacks one. It
  // needs that list's lock.
  [[nodiscard]] bool has_all_in_ring(const DirtyList& own) const {
    // In the order that a commit takes them in, for the same reasons.
    for (const DirtyList* list = first(); list != nullptr; list = list->next_of_file) {
      if (list->announced.load(std::memory_order_acquire) != 0) return false;
      if ((list == &own ? own.has_folded() : !list->is_empty()) || list->may_lack_marks())
        return false;
    }
    return true;
  }
  // Whether no mark or doubt that was made before the call is left.
  [[nodiscard]] bool is_blank() const {
    for (const DirtyList* list = first(); list != nullptr; list = list->next_of_file) {
      if (list->announced != 0 || !list->is_empty() || list->may_lack_marks()) return false;
    }
    return true;
  }
  // Waits for whoever holds a list's lock now.
  void wait_for_lists();
  // Forgets everything about the file, but for the loans of calls that are still under way.
  void reset();

  // These begin to share the lists, after the exchange has opened. Other threads must be held
  // during the first, which returns false if some list stays private, and must not be during the
  // second.
  bool publish_lists();
  void note_folded();
  // For a fork child: leaves the lists to the parent's threads, and never touches them again.
  void forget_lists();

  [[nodiscard]] bool has_thread_besides(const DirtyList* own) const;

  // Some of its memory is still shared with other processes, so it is not used for another file.
  bool is_spent = false;
  Exchange exchange;
  // This is set in a child that may come to write a file which it shares with its parent.
  std::atomic<Listener*> listener = nullptr;

  // Whether commits scan pages for what is written through a pointer that was lent.
  std::atomic<bool> heeds_escapes = false;

  // Where a commit will read a marked byte's old value, less its offset; or null.
  [[nodiscard]] const std::byte* old_bytes() const { return old_bytes_; }
  void set_old_bytes(const std::byte* bytes);

 private:
  // The caller may have seen another thread's atomic write with a relaxed load, and must now see
  // its announcement. Acquiring the list makes its members visible.
  [[nodiscard]] DirtyList* first() const {
    arch::order_loads();
    return lists_.load(std::memory_order_acquire);
  }

  DirtyList* find_free_list();
  bool publish(DirtyList& list);

  // New lists go in front, so the orphans come last: a mark that moves there is not passed by.
  std::atomic<DirtyList*> lists_ = &orphans_;
  std::atomic<const std::byte*> old_bytes_ = nullptr;
  DirtyList orphans_;
};

}  // namespace snapshot::track
