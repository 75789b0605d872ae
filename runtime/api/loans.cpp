// What instrumented code calls round a call that may write to a mapping unseen. abi/abi.h says what
// each function promises, and track/loans.h what a loan is.

#include <array>
#include <atomic>

#include "abi/abi.h"
#include "abi/wrapped.h"
#include "arch/arch.h"
#include "os/process.h"
#include "os/stack.h"
#include "track/marks.h"
#include "user/report.h"
#include "user/settings.h"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SNAPSHOT_CALL(...)
#define SNAPSHOT_OPAQUE(result, name, handler, parameters, arguments) \
  extern "C" [[gnu::visibility("default")]] result __snapshot_##name parameters;
// NOLINTEND(bugprone-macro-parentheses)
#include "abi/calls.def"

namespace snapshot::api {
namespace {

// Whether `function` is one of the runtime's that cannot know what it writes, as ioctl cannot.
bool is_opaque(const void* function) {
#define SNAPSHOT_CALL(...)
#define SNAPSHOT_OPAQUE(result, name, ...) \
  if (function == reinterpret_cast<const void*>(__snapshot_##name)) return true;
#include "abi/calls.def"
  return false;
}

bool marks_its_stores(const void* callee) {
  if (callee == nullptr) return false;
  if (abi::is_in_this_library(callee)) return !is_opaque(callee);
  std::array<std::uint64_t, 2> before{};
  const std::uint64_t start = address_of(callee) - sizeof before;
  if (address_of(callee) % page_size() >= sizeof before) {
    arch::copy_unseen(mutable_bytes_of(before).data(), pointer_to(start), sizeof before);
  } else if (!os::try_read(start, mutable_bytes_of(before))) {
    return false;
  }
  return before[0] == abi::function_prefix[1] || before[1] == abi::function_prefix[1];
}

void name_callee_once(const void* callee, const char* name) {
  static std::array<std::atomic<std::uint64_t>, 256> named;
  const std::uint64_t key = address_of(callee) | 1;
  for (std::atomic<std::uint64_t>& entry : named) {
    std::uint64_t held = 0;
    if (!entry.compare_exchange_strong(held, key)) {
      if (held == key) return;
      continue;
    }
    user::say(
        "a pointer into a managed file goes to %s (%p), which may write through it unseen; "
        "the commit after each such call scans pages",
        name != nullptr ? name : "uninstrumented code", callee);
    return;
  }
}

// The tracker of the file that `pointer` leads into, if that file needs to hear of loans.
track::Tracker* tracker_for(const void* pointer) {
  // A pointer just past the end of a mapping leads back into it.
  const std::uint64_t address = arch::target_of(pointer);
  track::Tracker* tracker = track::view_of(address).tracker;
  if (tracker == nullptr) tracker = track::address_map::find(address - 1).tracker;
  return tracker != nullptr && tracker->heeds_escapes ? tracker : nullptr;
}

// The same, if `callee` may write through the pointer unseen.
track::Tracker* tracker_for(const void* pointer, const void* callee, const char* name) {
  track::Tracker* tracker = tracker_for(pointer);
  if (tracker == nullptr || marks_its_stores(callee)) return nullptr;
  if (user::settings.is_verbose) name_callee_once(callee, name);
  return tracker;
}

// A thread that memory has run out for can only make the next commit scan.
track::DirtyList* list_or_doubt(track::Tracker* tracker) {
  if (tracker == nullptr) return nullptr;
  tracker->touch({});
  track::DirtyList* list = track::own_list(*tracker);
  if (list == nullptr) tracker->doubt(track::lost);
  return list;
}

int lend(track::Tracker* tracker, const void* frame) {
  if (track::DirtyList* list = list_or_doubt(tracker)) list->lend(address_of(frame));
  return tracker != nullptr ? 1 : 0;
}

// The thread's lists know its loans, wherever their files have been moved to during the call.
template <class Test>  // bool(std::uint64_t frame)
void end_loans(track::Writes writes, Test has_ended) {
  for (track::DirtyList* list = track::this_thread.lists; list != nullptr;
       list = list->next_of_thread) {
    list->end_loans(writes, has_ended);
  }
}

}  // namespace
}  // namespace snapshot::api

using namespace snapshot;

extern "C" {

int __snapshot_lend(const void* pointer, const void* callee, const char* name,
                    const void* frame) noexcept {
  return api::lend(api::tracker_for(pointer, callee, name), frame);
}

int __snapshot_lend_last(const void* pointer, const void* callee, const char* name,
                         const void* frame) noexcept {
  // Tail calls that go to and fro must not fill the stack. The calls that enclose this one outlast
  // it, so their loans serve for it too.
  constexpr std::size_t deepest = 16;
  track::Tracker* tracker = api::tracker_for(pointer, callee, name);
  track::DirtyList* list = api::list_or_doubt(tracker);
  if (list != nullptr && list->loans_above(address_of(frame)) >= deepest) return 0;
  return api::lend(tracker, frame);
}

void __snapshot_take_back(const void* pointer, const void* frame) noexcept {
  api::end_loans(track::Writes::unseen, [&](std::uint64_t at) { return at == address_of(frame); });
  // Another file may have taken the address, or a fiber may have come here from another thread.
  if (track::DirtyList* list = api::list_or_doubt(api::tracker_for(pointer))) {
    list->doubt(track::escaped);
  }
}

void __snapshot_lend_buffer(const void* pointer, const void* frame) noexcept {
  api::lend(api::tracker_for(pointer), frame);
}

void __snapshot_take_back_buffers(const void* frame) noexcept {
  api::end_loans(track::Writes::marked, [&](std::uint64_t at) { return at == address_of(frame); });
}

void __snapshot_unwound(const void* frame) noexcept {
  const std::uint64_t here = address_of(frame);
  // A lower address that is on another stack belongs to a fiber, whose call may yet go on.
  api::end_loans(track::Writes::unseen, [&](std::uint64_t at) {
    if (at >= here) return at == here;
    const Extent stack = os::own_stack();
    return stack.contains(at) && stack.contains(here);
  });
}

int __snapshot_escape(const void* pointer, const void* callee, const char* name) noexcept {
  track::Tracker* tracker = api::tracker_for(pointer, callee, name);
  if (track::DirtyList* list = api::list_or_doubt(tracker)) {
    list->doubt(track::escaped);
    // Code with no address is inline, and vscanf's pointers are reported only once.
    if (callee != nullptr) {
      list->guess_loan({.frame = address_of(__builtin_frame_address(0)),
                        .pointer = pointer,
                        .callee = callee,
                        .site = __builtin_return_address(0)});
    }
  }
  return tracker != nullptr ? 1 : 0;
}
}
