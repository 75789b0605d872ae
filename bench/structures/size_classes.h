// Objects of one size side by side and with no headers, as libpmemobj's allocation classes have
// them. It lives in the file, and starts as zeros. Places are offsets from `base`.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace bench {

class SizeClasses {
 public:
  static constexpr std::size_t largest = 512;
  static constexpr std::size_t objects_in_run = 1024;

  template <class NewRun>  // std::uint64_t(std::size_t bytes)
  std::uint64_t allocate(char* base, std::size_t bytes, NewRun new_run) {
    Class& own = classes_[bytes / sizeof(std::uint64_t)];
    if (own.freed != 0) {
      return std::exchange(own.freed, link(base, own.freed));
    }
    if (own.next == own.end) {
      own.next = new_run(bytes * objects_in_run);
      own.end = own.next + bytes * objects_in_run;
    }
    return std::exchange(own.next, own.next + bytes);
  }

  void deallocate(char* base, std::uint64_t object, std::size_t bytes) {
    link(base, object) = std::exchange(classes_[bytes / sizeof(std::uint64_t)].freed, object);
  }

 private:
  struct Class {
    std::uint64_t freed;  // The first of a list.
    std::uint64_t next;   // With `end`, what is left of the newest run.
    std::uint64_t end;
  };

  static std::uint64_t& link(char* base, std::uint64_t object) {
    return *reinterpret_cast<std::uint64_t*>(base + object);
  }

  std::array<Class, largest / sizeof(std::uint64_t) + 1> classes_;
};

}  // namespace bench
