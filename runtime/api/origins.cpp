#include "api/origins.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "base/checksum.h"

namespace snapshot::api {
namespace {

// A hash of the file's id, with the origin in its lowest bits.
constexpr std::uint64_t origin_bits = 3;
std::array<std::atomic<std::uint64_t>, 256> entries;
std::atomic<std::uint64_t> count = 0;

std::uint64_t entry_for(os::FileId id, Origin origin) {
  return (checksum(bytes_of(id), 0) & ~origin_bits) | static_cast<std::uint64_t>(origin);
}

bool has_entry(std::uint64_t wanted) {
  return std::ranges::any_of(entries, [&](const auto& entry) { return entry == wanted; });
}

}  // namespace

void note_origin(int fd, Origin origin) {
  struct stat info{};
  if (!os::stat(fd, info).is_ok()) return;
  entries[count++ % entries.size()] = entry_for(os::FileId::of(info), origin);
}

Origin origin_of(os::FileId id) {
  for (const Origin origin : {Origin::created, Origin::named}) {
    if (has_entry(entry_for(id, origin))) return origin;
  }
  return Origin::unknown;
}

void note_kept(os::FileId id) {
  const std::uint64_t created = entry_for(id, Origin::created);
  for (std::atomic<std::uint64_t>& entry : entries) {
    if (entry == created) entry = entry_for(id, Origin::named);
  }
}

void note_kept(int fd) {
  struct stat info{};
  if (count != 0 && os::stat(fd, info).is_ok()) note_kept(os::FileId::of(info));
}

}  // namespace snapshot::api
