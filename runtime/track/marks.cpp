#include "track/marks.h"

#include <pthread.h>

#include <utility>

#include "log/format.h"
#include "os/process.h"

namespace snapshot::track {

[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadState this_thread;

namespace {

pthread_key_t thread_end;

// Runs again if a later destructor stores to a mapping.
void release_lists(void* /*unused*/) {
  const os::SignalBlock block;
  ThreadState& thread = this_thread;
  thread.cursor.version = 0;
  while (DirtyList* list = thread.lists) {
    thread.lists = list->next_of_thread;
    list->tracker.release_list(*list);
  }
}

// Empties the ring into the list's set, and adds `extent` there.
bool fold_with(DirtyList& list, Extent extent) {
  const os::SignalBlock block;
  if (!this_thread.is_in_runtime) {
    list.lock.lock();
  } else if (!list.lock.try_lock()) {
    return false;
  }
  const bool is_done = list.fold(extent).is_ok();
  list.lock.unlock();
  return is_done;
}

void aim_cursor(std::uint64_t version, const View& view, DirtyList* list) {
  const std::byte* old = list != nullptr ? list->tracker.old_bytes() : nullptr;
  this_thread.list = list;
  this_thread.cursor = {
      .version = version,
      .range = view.range,
      .offset = view.offset,
      // With nothing to prefetch, it is the line that was just written.
      .old_bytes = old != nullptr ? address_of(old) : view.range.start - view.offset,
      .ring = list != nullptr ? &list->ring : nullptr,
      .rseq = arch::own_rseq(),
      .is_busy = true};
}

void add_mark(const Marking& marking, Tracker& tracker, DirtyList* list, Extent extent) {
  if (list == nullptr) return tracker.doubt(lost);
  if (!marking.is_nested() && list->append(extent)) return;
  if (fold_with(*list, extent)) return;
  if (marking.is_nested() || !list->append_to_reserve(extent)) list->doubt(lost);
}

}  // namespace

void prepare_threads() { pthread_key_create(&thread_end, release_lists); }

DirtyList* existing_list(const Tracker& tracker) {
  DirtyList* list = this_thread.lists;
  while (list != nullptr && &list->tracker != &tracker) list = list->next_of_thread;
  return list;
}

DirtyList* own_list(Tracker& tracker) {
  if (DirtyList* list = existing_list(tracker)) [[likely]] {
    return list;
  }
  const os::SignalBlock block;
  if (DirtyList* list = existing_list(tracker)) return list;  // A handler came first.
  DirtyList* list = tracker.claim_list(own_thread());
  if (list == nullptr) return nullptr;
  if (tracker.has_lost_marks()) list->doubt(lost);  // They may be this thread's.
  list->next_of_thread = std::exchange(this_thread.lists, list);
  pthread_setspecific(thread_end, list);
  return list;
}

void mark_in_file(Tracker& tracker, Extent extent) {
  const Marking marking;
  if (!extent.empty()) add_mark(marking, tracker, own_list(tracker), extent);
}

extern "C" [[gnu::used]] void snapshot_mark_slowly(std::uint64_t address, std::uint64_t length) {
  const Marking marking;
  for (Extent range = Extent::between(address, address + length); !range.empty();) {
    const std::uint64_t version = address_map::version;
    const View view = address_map::find(range.start);
    if (view.tracker != nullptr) view.tracker->touch(view.within(range).in_file());
    DirtyList* list = view.tracker != nullptr ? own_list(*view.tracker) : nullptr;
    const bool is_settled =
        view.tracker == nullptr || (list != nullptr && view.tracker->listener == nullptr);
    if (!marking.is_nested() && is_settled) aim_cursor(version, view, list);
    if (view.tracker != nullptr)
      add_mark(marking, *view.tracker, list, view.within(range).in_file());
    range = range.from(view.range.end());
  }
}

std::uint64_t announce(Extent range) {
  const View view = view_of(range.start).within(range);
  if (view.tracker == nullptr || view.range.empty()) return 0;
  view.tracker->touch(view.in_file());
  DirtyList* list = own_list(*view.tracker);
  if (list == nullptr) {
    view.tracker->doubt(lost);
    return 0;
  }
  // A signal handler displaces the announcement of what it interrupted. That write is done already,
  // and a mark serves, or will not be done before the handler puts it back.
  const std::uint64_t displaced = list->announced.load(std::memory_order_relaxed);
  if (displaced != 0) mark_in_file(*view.tracker, log::Target::decode(displaced - 1));
  const Extent target = {view.offset, std::min(view.range.length, block_size)};
  // It releases the mark of what it displaces. The program's write may be relaxed, and must not be
  // seen before this.
  list->announced.store(log::Target::encode(target) + 1, std::memory_order_release);
  arch::order_stores();
  return displaced;
}

void mark_announced(Extent range, std::uint64_t token) {
  mark(pointer_to(range.start), range.length);
  const View view = view_of(range.start);
  if (DirtyList* list = view.tracker != nullptr ? existing_list(*view.tracker) : nullptr) {
    list->announced.store(token, std::memory_order_release);  // Whoever sees this sees the mark.
  }
}

}  // namespace snapshot::track
