// Boost.Interprocess's managed_mapped_file and msync. With sync=0 nothing is ever committed. With
// classes=1 small objects come from size classes, which take their runs from Boost's heap.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <boost/interprocess/managed_mapped_file.hpp>
#include <cstddef>
#include <cstdint>

#include "harness/mapping.h"
#include "structures/size_classes.h"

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
    read_each_page(base_, bytes_);
    if (options.number("classes") != 0) {
      classes_ = segment_.find_or_construct<SizeClasses>("classes")();
    }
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
    if (!has_class(bytes)) {
      return static_cast<char*>(segment_.allocate(bytes)) - base_;
    }
    return classes_->allocate(base_, bytes, [&](std::size_t run_bytes) {
      return static_cast<char*>(segment_.allocate_aligned(run_bytes, line_bytes)) - base_;
    });
  }

  void deallocate(std::uint64_t offset, std::size_t bytes) {
    has_class(bytes) ? classes_->deallocate(base_, offset, bytes)
                     : segment_.deallocate(base_ + offset);
  }

 private:
  using Segment = boost::interprocess::managed_mapped_file;
  static constexpr std::size_t line_bytes = 64;

  [[nodiscard]] bool has_class(std::size_t bytes) const {
    return classes_ != nullptr && bytes <= SizeClasses::largest;
  }

  Segment segment_;
  char* base_;
  std::size_t bytes_;
  bool syncs_;
  SizeClasses* classes_ = nullptr;
};

}  // namespace bench
