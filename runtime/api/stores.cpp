// What instrumented code calls round its writes.

#include <sys/mman.h>

#include "abi/abi.h"
#include "os/memory.h"
#include "region/registry.h"
#include "track/marks.h"

namespace snapshot::api {
namespace {

// Copying pages in one call saves their faults, but to pass over one that is already private costs
// a third of writing it. Whatever fails here is done at a fault instead.
void copy_ahead(Extent pages) {
  const region::InRuntime in_runtime;
  const auto copy_up_to = [&](std::uint64_t end) {
    const Extent gap = Extent::between(pages.start, end);
    if (!gap.empty()) best_effort(os::advise(gap, MADV_POPULATE_WRITE));
  };
  best_effort(copy::page_watcher->for_each_private(pages, [&](Extent run) {
    copy_up_to(run.start);
    pages = pages.from(run.end());
    return Status::ok();
  }));
  copy_up_to(pages.end());
}

}  // namespace
}  // namespace snapshot::api

using namespace snapshot;

extern "C" {

std::uintptr_t __snapshot_atomic_begin(const void* address, std::size_t length) noexcept {
  return track::announce({arch::target_of(address), length});
}

void __snapshot_atomic_end(const void* address, std::size_t length, std::uintptr_t token) noexcept {
  track::mark_announced({arch::target_of(address), length}, token);
}

void __snapshot_will_write(const void* address, std::size_t length) noexcept {
  const Extent range = Extent::between(address_of(address), address_of(address) + length);
  const track::View view = track::address_map::find(range.start).within(range);
  const Extent pages = Extent::between(round_up(view.range.start, page_size()),
                                       round_down(view.range.end(), page_size()));
  // A signal handler may have interrupted the page watcher.
  if (view.tracker != nullptr && !pages.empty() && !track::this_thread.is_in_runtime) {
    api::copy_ahead(pages);
  }
}
}
