// How a pool gets its address. Two locks on the file keep processes that share it in step: one is
// held while a process opens it, and each shares the other for as long as it has it open.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <utility>

#include "open_pool.h"
#include "stores.h"
#include "walk.h"

namespace snapshot::pool {
namespace {

constexpr std::uint64_t opening_lock = 0;
constexpr std::uint64_t presence_lock = 1;
constexpr std::uint64_t usual_largest = std::uint64_t{64} << 30;

[[noreturn]] void fail_to(const std::string& verb) {
  const int code = errno;
  throw Failure(code, "cannot " + verb + ": " + std::strerror(code));
}

// These lie far from all that Linux and the sanitizers hand out. The fifth byte of each is no
// ASCII, so that no such text can pass for a pointer.
std::uint64_t random_address() {
  std::random_device random;
  const std::uint64_t sixth = std::uniform_int_distribution<std::uint64_t>(0x11, 0x4f)(random);
  const std::uint64_t fifth = std::uniform_int_distribution<std::uint64_t>(0x8, 0xf)(random) << 4;
  return (sixth << 40) | (fifth << 32);
}

}  // namespace

void OpenPool::open_to_write(unsigned flags, std::uint64_t largest) {
  if (largest > largest_pool) throw Failure(EINVAL, "no pool can be larger than 16 TiB");
  largest = round_up(largest, length_step);
  open_file(flags);
  try_to_lock(opening_lock, F_WRLCK, true);
  if (try_to_lock(presence_lock, F_WRLCK)) {
    take_up_alone(largest);
    // The numbers of a copy's commits begin anew, so they would not tell.
    std::copy_n(image().header().roots.begin(), root_chains, committed_roots_.begin());
  } else {
    map_anywhere(length_step);
    image().check_identity(file_length());
    const Header header = image().header();
    unmap();
    if (!try_to_map(header.address, header.largest)) {
      discard_at_close();  // Or the close would wait for the others' transactions.
      throw Failure(EADDRINUSE,
                    "the pool's address is taken in this process, and it cannot be moved while "
                    "others have it open; open it before whatever has that address");
    }
  }
  try_to_lock(presence_lock, F_RDLCK);
  try_to_lock(opening_lock, F_UNLCK);
}

void OpenPool::open_file(unsigned flags) {
  fd_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY, DEFFILEMODE);
  if (fd_ < 0) fail_to("open the pool");
  // Another kind of file is left without a label. Zeros may be growth that recovery will cut off.
  std::uint64_t start = 0;
  if (pread(fd_, &start, sizeof start, 0) > 0 && start != 0 && start != magic) {
    throw Failure(EINVAL, "the file is not a pool");
  }
  require(snapshot_manage(fd_, flags));
}

bool OpenPool::try_to_lock(std::uint64_t byte, short type, bool waits) const {
  flock lock{};
  lock.l_type = type;
  lock.l_start = static_cast<off_t>(byte);
  lock.l_len = 1;
  while (fcntl(fd_, waits ? F_OFD_SETLKW : F_OFD_SETLK, &lock) != 0) {
    if (errno == EAGAIN) return false;
    if (errno != EINTR) fail_to("lock the pool");
  }
  return true;
}

std::uint64_t OpenPool::file_length() const {
  std::uint64_t length = 0;
  require(snapshot_get_length(fd_, &length));
  return length;
}

bool OpenPool::try_to_map(std::uint64_t address, std::uint64_t size) {
  const int flags = MAP_SHARED | (address != 0 ? MAP_FIXED_NOREPLACE : 0);
  void* base =
      snapshot_map(reinterpret_cast<void*>(address), size, PROT_READ | PROT_WRITE, flags, fd_, 0);
  if (base == MAP_FAILED) return false;
  if (address != 0 && base != reinterpret_cast<void*>(address)) {  // qemu-user takes it as a hint.
    require(snapshot_unmap(base, size));
    errno = EEXIST;
    return false;
  }
  base_ = static_cast<std::byte*>(base);
  size_ = size;
  return true;
}

void OpenPool::map_anywhere(std::uint64_t size) {
  constexpr int most_tries = 32;
  for (int tries = 0; tries < most_tries; ++tries) {
    if (try_to_map(random_address(), size)) return;
  }
  // The process has fewer addresses than most. The kernel's choice is aligned only to a page.
  void* room = mmap(nullptr, size + length_step, PROT_NONE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (room != MAP_FAILED) munmap(room, size + length_step);
  if (room == MAP_FAILED ||
      !try_to_map(round_up(reinterpret_cast<std::uintptr_t>(room), length_step), size)) {
    fail_to("reserve addresses for the pool's largest size, " + std::to_string(size) + " bytes");
  }
}

void OpenPool::unmap() { require(snapshot_unmap(std::exchange(base_, nullptr), size_)); }

// A member that was killed as it made or moved the pool is rolled back by the first transaction.
void OpenPool::take_up_alone(std::uint64_t largest) {
  map_anywhere(length_step);
  Scope(base_).commit();
  const std::uint64_t length = file_length();
  if (length == 0) return create(largest != 0 ? largest : usual_largest);
  image().check_identity(length);
  image().check_length(length);
  const Header old = image().header();
  largest = largest != 0 ? std::max(largest, old.length) : old.largest;
  unmap();
  const bool stays = try_to_map(old.address, largest);
  if (!stays) map_anywhere(largest);
  if (stays && largest == old.largest) return;

  Scope scope(base_);
  Header& header = image().header();
  if (!stays)
    relocate(image(),
             [](std::span<const std::byte> run) { snapshot_mark(run.data(), run.size()); });
  store(header.address, reinterpret_cast<std::uintptr_t>(base_));
  store(header.largest, largest);
  store(header.checksum, image().checksum_of_identity());
  scope.commit();
}

void OpenPool::create(std::uint64_t largest) {
  unmap();
  map_anywhere(largest);
  Scope scope(base_);
  Extents(image(), fd_).format(reinterpret_cast<std::uintptr_t>(base_), largest);
  scope.commit();
}

void OpenPool::map_view(const void* address) {
  snapshot_view_close(std::exchange(view_, nullptr));
  view_ = snapshot_view_open_at(path_.c_str(), address);
  require(view_ != nullptr ? 0 : -1);
  std::size_t length = 0;
  base_ = Image(snapshot_view_data(view_, &length)).base();
  size_ = length;
  image().check_identity(length);
  image().check_length(length);
}

// A view's pages are private, so what it moves is moved for this process alone.
void OpenPool::open_view() {
  map_view(nullptr);
  map_view(reinterpret_cast<const void*>(image().header().address));
  if (reinterpret_cast<std::uintptr_t>(base_) == image().header().address) return;
  if (mprotect(base_, size_, PROT_READ | PROT_WRITE) != 0) fail_to("move a view of the pool");
  relocate(image(), [](std::span<const std::byte> /*run*/) {});
  if (mprotect(base_, size_, PROT_READ) != 0) fail_to("move a view of the pool");
}

int OpenPool::release() {
  std::byte* base = std::exchange(base_, nullptr);
  if (is_view()) return snapshot_view_close(std::exchange(view_, nullptr));
  // The last of the two commits, and is quickest if it still has the pages.
  const int closed = fd_ >= 0 ? snapshot_close(std::exchange(fd_, -1)) : 0;
  return base != nullptr && snapshot_unmap(base, size_) != 0 ? -1 : closed;
}

}  // namespace snapshot::pool
