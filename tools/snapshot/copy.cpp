#include "copy.h"

#include <linux/fs.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <vector>

namespace snapshot::command {

Status copy_contents(const os::File& from, const os::File& to) {
  // Btrfs and XFS can share the blocks.
  if (ioctl(to.fd(), FICLONE, from.fd()) == 0) return Status::ok();

  std::uint64_t length = 0;
  TRY(from.length(length));
  TRY(to.truncate(length));
  std::vector<std::byte> buffer(std::min<std::uint64_t>(length, 256 * kib));
  return from.for_each_data({0, length}, [&](Extent data) {
    while (!data.empty()) {
      const Extent part = data.first(buffer.size());
      const MutableBytes bytes = MutableBytes(buffer).first(part.length);
      TRY(from.read(part.start, bytes));
      if (!all_zero(bytes)) TRY(to.write(part.start, bytes));
      data = data.from(part.end());
    }
    return Status::ok();
  });
}

}  // namespace snapshot::command
