// One thread's dirty list for one file. The thread appends marks to a ring without a lock, and
// whoever holds the lock takes them out.
//
// The thread releases the ring's head and the taker acquires it, so a mark that is seen brings the
// program's stores with it. The taker releases the tail and the thread acquires it, so no mark is
// overwritten before it is read. The lock orders one taker with the next.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "arch/arch.h"
#include "arch/mark.h"
#include "base/extent.h"
#include "base/status.h"
#include "base/vector.h"
#include "engine/commit.h"
#include "os/mutex.h"
#include "track/dirty_set.h"
#include "track/exchange.h"
#include "track/loans.h"
#include "track/sheet.h"

namespace snapshot::track {

class Tracker;

// What becomes of the writes of a call that has ended.
enum class Writes : std::uint8_t { unseen, marked };

class DirtyList : public Sheet {
 public:
  DirtyList(Tracker& tracker, Exchange& exchange) : tracker(tracker), exchange_(exchange) {}

  // Only the list's own thread appends, and not from a signal handler that has interrupted an
  // append. This fails if the ring already holds `most` marks.
  bool append(Extent mark, std::uint64_t most = ring_size / 2) {
    const std::uint64_t head = ring.head.load(std::memory_order_relaxed);
    if (head - ring.tail.load(std::memory_order_acquire) >= most) [[unlikely]] {
      return false;
    }
    ring.marks[head % ring_size] = {mark.start, mark.length};
    ring.head.store(head + 1, std::memory_order_release);
    return true;
  }

  // This also uses the ring's second half, which is kept for when the lock cannot be had.
  bool append_to_reserve(Extent mark) { return append(mark, ring_size); }

  // For its thread. Loans outlast the file, since the call may go on writing to another that is
  // mapped in its place. One that there is no room to note lasts until the thread ends.
  void lend(std::uint64_t frame) {
    doubts_.fetch_add(one_loan);
    arch::order_stores();  // The callee's writes must not be seen before the loan.
    loans_.add(frame);
  }
  template <class Test>  // bool(std::uint64_t frame)
  void end_loans(Writes writes, Test has_ended) {
    const unsigned count = loans_.remove_if(has_ended);
    if (count == 0) return;
    if (writes == Writes::unseen) doubt(escaped);  // First, so that no commit finds neither.
    doubts_.fetch_sub(count * one_loan);
  }
  [[nodiscard]] std::size_t loans_above(std::uint64_t frame) { return loans_.count_above(frame); }
  void guess_loan(const GuessedLoans::Report& report) {
    guesses_.note(report) ? doubts_.fetch_or(guessed_loan) : doubts_.fetch_and(~guessed_loan);
  }
  // For a thread that ends, perhaps in the middle of calls.
  void end_all_loans() {
    if (!has_loans()) return;
    loans_.remove_if([](std::uint64_t /*frame*/) { return true; });
    guesses_ = {};
    doubt(escaped);
    doubts_.fetch_and(doubt_bits);
  }

  // Any thread may ask. If the list is empty, all that was marked before has been taken out.
  // Marks that move are flagged in their new place before their old one is released as empty, so
  // these loads acquire, and go the way that the marks do.
  [[nodiscard]] bool is_empty() const { return is_ring_empty() && !has_folded(); }
  [[nodiscard]] bool has_folded() const { return has_folded_.load(std::memory_order_acquire); }

  // Empties the ring into folded(), which is a set of bytes, and adds `extra` there.
  Status fold(Extent extra = {}) REQUIRES(lock);
  DirtySet& folded() REQUIRES(lock);
  void clear_folded() REQUIRES(lock);
  // Empties both the ring and folded() into `set`.
  Status move_to(DirtySet& set) REQUIRES(lock);
  void clear() REQUIRES(lock);
  // Moves all the marks of `other` to folded().
  Status adopt(DirtyList& other) REQUIRES(lock, other.lock);
  // Tells other processes of all that is in folded().
  void note_folded(Exchange::Keeper keeper) REQUIRES(lock);
  // Empties folded() if another process's commit has taken all that is in it.
  void drop_harvested() REQUIRES(lock);

  Tracker& tracker;
  os::SpinLock lock;

  // These serve the thread's own commits, under the lock: its lane of the log, and its changes.
  unsigned lane = 0;
  std::uint16_t lane_commits = 0;  // It wraps round.
  Vector<engine::Change> changes;
  // Which set of the working copy's holes the thread last added to. The file's lock guards it.
  std::uint64_t holes_serial = 0;

  std::atomic<bool> has_thread = true;
  std::atomic<bool> is_published = false;
  DirtyList* next_of_file = nullptr;
  DirtyList* next_of_thread = nullptr;

 private:
  static constexpr std::uint64_t ring_size = arch::MarkRing::size;

  // Where the marks before `head` begin. Another process may have taken them, and more, meanwhile.
  [[nodiscard]] std::uint64_t tail_for(std::uint64_t head) const {
    const std::uint64_t tail = ring.tail.load(std::memory_order_relaxed);
    return head - tail <= ring_size ? tail : head;
  }

  Exchange& exchange_;
  std::uint64_t harvests_ = 0;  // The exchange's count, when folded() last grew.
  std::atomic<bool> has_folded_ = false;
  DirtySet folded_ GUARDED_BY(lock);
  GuessedLoans guesses_;
  Loans loans_;
};

inline DirtySet& DirtyList::folded() {
  has_folded_.store(true, std::memory_order_relaxed);
  return folded_;
}

inline void DirtyList::clear_folded() {
  folded_.clear();
  has_folded_.store(false, std::memory_order_release);
}

inline void DirtyList::drop_harvested() {
  if (exchange_.is_open() && has_folded() && harvests_ != exchange_.harvests()) clear_folded();
}

inline void DirtyList::note_folded(Exchange::Keeper keeper) {
  if (!has_folded()) return;
  exchange_.note(folded_);
  harvests_ = exchange_.end_notes(keeper);
}

inline Status DirtyList::fold(Extent extra) {
  drop_harvested();
  const bool is_shared = exchange_.is_open();
  DirtySet& set = folded();
  const std::uint64_t head = ring.head.load(std::memory_order_acquire);
  const std::uint64_t tail = tail_for(head);
  TRY(set.add(ring, tail, head));
  if (!extra.empty()) TRY(set.add(extra));
  if (is_shared) {
    for (std::uint64_t at = tail; at != head; ++at) exchange_.note(ring[at]);
    if (!extra.empty()) exchange_.note(extra);
    harvests_ = exchange_.end_notes(Exchange::Keeper::this_process);
  }
  ring.tail.store(head, std::memory_order_release);
  return Status::ok();
}

inline Status DirtyList::move_to(DirtySet& set) {
  if (has_folded_.load(std::memory_order_relaxed)) {
    TRY(set.take(folded_));
    has_folded_.store(false, std::memory_order_release);
  }
  const std::uint64_t head = ring.head.load(std::memory_order_acquire);
  TRY(set.add(ring, tail_for(head), head));
  ring.tail.store(head, std::memory_order_release);
  return Status::ok();
}

inline Status DirtyList::adopt(DirtyList& other) {
  if (other.is_empty()) return Status::ok();
  TRY(other.fold());
  drop_harvested();
  if (exchange_.is_open()) harvests_ = exchange_.end_notes(Exchange::Keeper::nobody);
  return other.move_to(folded());
}

inline void DirtyList::clear() {
  folded_.clear();
  ring.tail.store(ring.head.load(std::memory_order_acquire), std::memory_order_release);
  has_folded_.store(false, std::memory_order_release);
}

}  // namespace snapshot::track
