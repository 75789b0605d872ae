// Boost.Interprocess's managed_mapped_file and msync. With sync=0 nothing is ever committed.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <boost/interprocess/managed_mapped_file.hpp>
#include <cstddef>
#include <cstdint>

#include "harness/mapping.h"

namespace bench {

class HeapFile {
 public:
  static void create(const char* path, std::size_t bytes) {
    const Segment segment(boost::interprocess::create_only, path, bytes);
    // libpmemobj allocates its pool's blocks too.
    const int file = open(path, O_RDWR);
    check_call(posix_fallocate(file, 0, static_cast<off_t>(bytes)) == 0 && close(file) == 0, path);
  }

  explicit HeapFile(const Options& options)
      : segment_(boost::interprocess::open_only, options.file()),
        base_(static_cast<char*>(segment_.get_address())),
        bytes_(segment_.get_size()),
        syncs_(options.number("sync") != 0) {
    check_managed(base_);
    if (!options.text("ssd").empty()) populate(options.file());
    read_each_page(base_, bytes_);
  }

  // It starts as zeros.
  template <class T>
  T& root() {
    return *segment_.find_or_construct<T>("root")();
  }

  void begin() {}

  // Boost's flush() is MS_ASYNC, which the kernel ignores.
  void commit() {
    if (syncs_) {
      check_call(msync(base_, bytes_, MS_SYNC) == 0, "msync");
    }
  }

  void save(const void* /*address*/, std::size_t /*bytes*/) {}

 protected:
  void flush(const void* /*address*/, std::size_t /*bytes*/) {}
  [[nodiscard]] char* base() const { return base_; }
  std::uint64_t allocate(std::size_t bytes) {
    return static_cast<char*>(segment_.allocate(bytes)) - base_;
  }

  void deallocate(std::uint64_t offset, std::size_t /*bytes*/) {
    segment_.deallocate(base_ + offset);
  }

 private:
  using Segment = boost::interprocess::managed_mapped_file;

  // Boost takes no flags for its mapping, so this one replaces it.
  void populate(const char* path) const {
    const int file = open(path, O_RDWR);
    const int flags = MAP_SHARED | MAP_FIXED | MAP_POPULATE;
    check_call(mmap(base_, bytes_, PROT_READ | PROT_WRITE, flags, file, 0) == base_, "mmap");
    check_call(close(file) == 0, path);
  }

  Segment segment_;
  char* base_;
  std::size_t bytes_;
  bool syncs_;
};

}  // namespace bench
