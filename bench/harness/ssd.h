// An emulated CXL memory-semantic SSD: a byte-addressable device that has a cache of pages in front
// of a real disk. docs/performance-method.md says what it does and does not model.
//
// The file is on tmpfs, and this process has it mapped. While an Ssd exists, that mapping has only
// the pages that are in the device's cache. A load or store to another page waits while a thread
// writes the oldest page to the disk, if it has changed, and reads the new one from there.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <thread>

namespace bench {

class Ssd {
 public:
  // The device's flash is an unnamed file in `folder`. One thread may use the mapping.
  Ssd(const char* path, const std::string& folder, std::size_t cache_bytes);
  Ssd(const Ssd&) = delete;
  Ssd& operator=(const Ssd&) = delete;
  ~Ssd();

  [[nodiscard]] std::uint64_t misses() const;

 private:
  // A page of the mapping, and the bytes that the flash has for it.
  struct Cached {
    std::size_t offset;
    char* frame;
  };
  struct Range {
    char* start = nullptr;
    std::size_t bytes = 0;
    bool operator==(const Range&) const = default;
  };

  [[nodiscard]] Range find_mapping() const;
  void serve(const std::stop_token& stop);
  void load(std::size_t offset);
  void transfer(long call, char* memory, std::size_t bytes, std::size_t offset) const;

  std::string path_;
  Range mapping_;
  char* alias_ = nullptr;  // The same pages at another address, where they are never missing.
  Range frames_;
  int flash_ = -1;
  int faults_ = -1;
  mutable std::mutex mutex_;
  std::deque<Cached> cache_;  // The oldest first.
  std::uint64_t misses_ = 0;
  std::jthread controller_;
};

}  // namespace bench
