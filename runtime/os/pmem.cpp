#include "os/pmem.h"

#include <sys/mman.h>

#include <algorithm>

#include "os/memory.h"

namespace snapshot::os {
namespace {

// From here up, whole lines go past the cache.
constexpr std::size_t long_copy = 512;

}  // namespace

Medium medium_of(const File& file) {
  if (file.is_in_memory()) return Medium::memory;
  Extent probe = {0, page_size()};
  if (!map(probe, PROT_READ, MAP_SHARED_VALIDATE | MAP_SYNC, file.fd(), 0).is_ok()) {
    return Medium::disk;
  }
  unmap(probe);
  return Medium::dax;
}

Pmem::~Pmem() { unmap(range_); }

Status Pmem::cover(std::uint64_t length) {
  if (length <= range_.length) return Status::ok();
  // With room to spare, so that a file that grows in small steps is seldom mapped anew.
  Extent range =
      quiet_range(round_up(std::max(length, range_.length + (range_.length / 2)), 2 * mib));
  const int flags = medium_ == Medium::dax ? MAP_SHARED_VALIDATE | MAP_SYNC : MAP_SHARED;
  TRY(map(range, PROT_READ | PROT_WRITE, flags, file_.fd(), 0));
  // A child that kept the mapping would keep the log's lock.
  const Status status = advise(range, MADV_DONTFORK);
  unmap(status.is_ok() ? std::exchange(range_, range) : range);
  return status;
}

void Pmem::write_any(std::uint64_t offset, Bytes bytes) const {
  for (Extent rest = {offset, bytes.size()}; !rest.empty();) {
    const bool is_long = rest.start % line_size == 0 && rest.length >= long_copy;
    const Bytes part =
        bytes.subspan(rest.start - offset,
                      is_long ? round_down(rest.length, line_size) : rest.first(line_size).length);
    if (is_long) {
      write_lines(rest.start, part);
    } else {
      write_in_line(rest.start, part);
    }
    rest = rest.from(rest.start + part.size());
  }
}

}  // namespace snapshot::os
