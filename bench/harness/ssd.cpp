// The device lies below Snapshot, so it makes its system calls directly and not through libc's
// functions, which Snapshot wraps.
#include "harness/ssd.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "harness/harness.h"

namespace bench {
namespace {

char* address_from(long result, const char* call) {
  check_call(result != -1, call);
  return reinterpret_cast<char*>(result);
}

void unmap_pages(char* start, std::size_t bytes) {
  check_call(syscall(SYS_madvise, start, bytes, MADV_DONTNEED) == 0, "madvise");
}

// The kernel's own accesses are left out, since mapping a page of a real device reads nothing.
int watch_faults(const char* start, std::size_t bytes) {
  const auto faults = static_cast<int>(syscall(SYS_userfaultfd, O_NONBLOCK | UFFD_USER_MODE_ONLY));
  uffdio_api api = {UFFD_API, UFFD_FEATURE_MINOR_SHMEM, 0};
  uffdio_register range = {
      {reinterpret_cast<std::uintptr_t>(start), bytes}, UFFDIO_REGISTER_MODE_MINOR, 0};
  if (faults < 0 || syscall(SYS_ioctl, faults, UFFDIO_API, &api) != 0 ||
      syscall(SYS_ioctl, faults, UFFDIO_REGISTER, &range) != 0) {
    unavailable("the emulated SSD needs userfaultfd, and a file on tmpfs");
  }
  return faults;
}

void map_pages(int faults, const char* start, std::size_t bytes) {
  uffdio_continue range = {{reinterpret_cast<std::uintptr_t>(start), bytes}, 0, 0};
  check_call(syscall(SYS_ioctl, faults, UFFDIO_CONTINUE, &range) == 0, "UFFDIO_CONTINUE");
}

}  // namespace

Ssd::Ssd(const char* path, const std::string& folder, std::size_t cache_bytes)
    : path_(std::filesystem::canonical(path)), mapping_(find_mapping()) {
  if (mapping_.bytes == 0) return;  // The system has all that it needs in DRAM.

  // Snapshot's log is always in use, so it keeps its part of the cache.
  std::error_code is_absent;
  const std::size_t log_bytes = std::filesystem::file_size(path_ + ".snapshot-log", is_absent);
  const std::size_t kept = is_absent ? 0 : std::min(log_bytes, cache_bytes / 2);
  frames_.bytes = std::min((cache_bytes - kept) / page_bytes * page_bytes, mapping_.bytes);
  frames_.start = address_from(syscall(SYS_mmap, nullptr, frames_.bytes, PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L),
                               "mmap");
  alias_ = address_from(syscall(SYS_mremap, mapping_.start, 0L, mapping_.bytes, MREMAP_MAYMOVE),
                        "mremap");
  read_each_page(alias_, mapping_.bytes);

  flash_ = static_cast<int>(
      syscall(SYS_openat, AT_FDCWD, folder.c_str(), O_TMPFILE | O_RDWR | O_DIRECT, 0600));
  if (flash_ < 0) unavailable("the emulated SSD needs a disk with direct I/O");
  transfer(SYS_pwrite64, alias_, mapping_.bytes, 0);
  check_call(syscall(SYS_fsync, flash_) == 0, "fsync");

  std::memcpy(frames_.start, alias_, frames_.bytes);
  for (std::size_t offset = 0; offset < frames_.bytes; offset += page_bytes) {
    cache_.push_back({offset, frames_.start + offset});
  }
  faults_ = watch_faults(mapping_.start, mapping_.bytes);
  unmap_pages(mapping_.start, mapping_.bytes);
  map_pages(faults_, mapping_.start, frames_.bytes);
  controller_ = std::jthread([this](const std::stop_token& stop) { serve(stop); });
}

Ssd::~Ssd() {
  check(find_mapping() == mapping_, "the file was mapped anew, past the emulated SSD");
  if (mapping_.bytes == 0) return;
  controller_ = {};
  syscall(SYS_close, faults_);
  syscall(SYS_close, flash_);
  syscall(SYS_munmap, alias_, mapping_.bytes);
  syscall(SYS_munmap, frames_.start, frames_.bytes);
}

std::uint64_t Ssd::misses() const {
  const std::lock_guard lock(mutex_);
  return misses_;
}

// Also checks that nothing else leads to the file: a private mapping must have its own copy of
// every page.
Ssd::Range Ssd::find_mapping() const {
  std::ifstream maps("/proc/self/smaps");
  Range found;
  std::size_t private_bytes = 0;
  for (std::string label, rest; maps >> label && std::getline(maps, rest);) {
    if (label == "Anonymous:") {
      check(std::stoull(rest) * 1024 >= private_bytes, "the working copy is not all in DRAM");
    }
    if (label.ends_with(':')) continue;
    private_bytes = 0;
    std::string rights;
    std::size_t offset = 0;
    std::istringstream(rest) >> rights >> std::hex >> offset;
    const std::size_t start = std::stoull(label, nullptr, 16);
    if (!rest.ends_with(' ' + path_) || rights[0] != 'r' ||
        reinterpret_cast<char*>(start) == alias_) {
      continue;
    }
    const std::size_t length = std::filesystem::file_size(path_) / page_bytes * page_bytes;
    const std::size_t end = std::stoull(label.substr(label.find('-') + 1), nullptr, 16);
    const std::size_t bytes = std::min(end - start, length - std::min(offset, length));
    if (rights.ends_with('p')) {
      private_bytes = bytes;
    } else if (bytes != 0) {
      check(found.bytes == 0, "the emulated SSD serves only one mapping");
      found = {reinterpret_cast<char*>(start), bytes};
    }
  }
  return found;
}

// It polls, so that a miss does not also wait for this thread to wake.
void Ssd::serve(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    uffd_msg message{};
    if (syscall(SYS_read, faults_, &message, sizeof message) == sizeof message) {
      load(message.arg.pagefault.address - reinterpret_cast<std::uintptr_t>(mapping_.start));
    } else {
      std::this_thread::yield();
    }
  }
}

void Ssd::load(std::size_t offset) {
  const std::lock_guard lock(mutex_);
  const auto [evicted, frame] = cache_.front();
  cache_.pop_front();
  unmap_pages(mapping_.start + evicted, page_bytes);
  if (std::memcmp(frame, alias_ + evicted, page_bytes) != 0) {
    transfer(SYS_pwrite64, alias_ + evicted, page_bytes, evicted);
  }
  transfer(SYS_pread64, frame, page_bytes, offset);
  check(std::memcmp(frame, alias_ + offset, page_bytes) == 0, "a write went past the emulated SSD");
  cache_.push_back({offset, frame});
  ++misses_;
  map_pages(faults_, mapping_.start + offset, page_bytes);
}

void Ssd::transfer(long call, char* memory, std::size_t bytes, std::size_t offset) const {
  for (std::size_t done = 0; done < bytes;) {
    const long moved = syscall(call, flash_, memory + done, bytes - done, offset + done);
    check_call(moved > 0, "the emulated SSD's disk");
    done += moved;
  }
}

}  // namespace bench
