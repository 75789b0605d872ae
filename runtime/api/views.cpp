#include "api/views.h"

#include <sys/mman.h>

#include <cerrno>

#include "api/open_files.h"
#include "os/memory.h"
#include "os/process.h"
#include "track/address_map.h"

namespace snapshot::api {
namespace {

Status read_pages(Extent range) {
  const Status status = os::advise(range, MADV_POPULATE_READ);
  if (status.code() != EINVAL) return status.quietly();
  // Linux has that advice from 5.14 on.
  for (const Extent page : Pieces(range, page_size())) {
    std::byte first{};
    if (!os::try_read(page.start, mutable_bytes_of(first))) return Status::quiet(EFAULT);
  }
  return Status::ok();
}

}  // namespace

Status for_each_part(const region::RegistryLock& /*registry*/, Extent range,
                     FunctionRef<Status(const region::LockedRegion&, const track::View&)> managed,
                     FunctionRef<Status(Extent)> other) {
  return track::address_map::for_each(range, [&](const track::View& view) {
    if (view.tracker == nullptr) return other(view.range);
    return managed(region::LockedRegion(*region::Seat::of(view)), view);
  });
}

Status bring_in(const region::LockedRegion& locked, const track::View& view) {
  const Extent extent = view.in_file();
  const Extent pages = extent.within({0, round_up(locked->length(), page_size())});
  for (const copy::Span& span :
       locked->copy().spans_of(view.within({view.range.start, pages.length}))) {
    if (span.traits.rights() == PROT_NONE) return Status::quiet(EFAULT);
    TRY(locked->copy().with_access(span.extent, PROT_READ,
                                   [&] { return read_pages(span.range_of(pages)); }));
  }
  return pages.length == extent.length ? Status::ok() : Status::quiet(EFAULT);
}

Status map_copy(const region::LockedRegion& locked, copy::MapRequest& request) {
  const bool is_new = locked->copy().spans_in(request.in_file()).empty();
  const Status status = locked->map(request);
  // A lock that is over the limit fails quietly, and with another code than mmap has for that.
  if (status.is_quiet() && status.code() == ENOMEM && request.lock != os::Lock::none) {
    return Status::quiet(EAGAIN);
  }
  TRY(status);
  // mmap does not tell if either of these fails.
  const bool populates = (request.flags & (MAP_POPULATE | MAP_NONBLOCK)) == MAP_POPULATE;
  if (populates) best_effort(locked->copy_into_memory(request.in_file(), is_new));
  if (populates || request.lock == os::Lock::at_once) best_effort(bring_in(locked, request.view()));
  return Status::ok();
}

Status adopt_mapping(const region::LockedRegion& locked, const os::KernelMapping& mapping) {
  if (keeps_open_file(mapping.range)) return Status::ok();
  copy::MapRequest request = {mapping.range, mapping.offset, mapping.protection, MAP_FIXED};
  // Only the kernel knows whether the mapping's descriptor was open for writing.
  request.may_write = os::protect(mapping.range, mapping.protection | PROT_WRITE).is_ok();
  TRY(os::protect(mapping.range, mapping.protection));
  if ((mapping.protection & PROT_WRITE) != 0) TRY(locked->become_writer());
  request.lock = os::is_locked(mapping.range) ? os::Lock::at_once : os::Lock::none;
  request.open_file = number_open_file_at(locked.seat().id(), mapping.range.start);
  return map_copy(locked, request);
}

}  // namespace snapshot::api
