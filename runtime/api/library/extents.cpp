// Marks of writes whose extent takes more to work out than the pass should emit inline.

#include <array>
#include <bit>
#include <cstdarg>
#include <cstring>

#include "abi/abi.h"

namespace snapshot::library {

// libstdc++'s std::string.
struct StdString {
  const char* data;
  std::size_t size;
  union {
    std::size_t capacity;
    std::array<char, 16> short_data;
  };
};

// libc++'s, while it is long. A short one has its characters inside, and its lowest bit clear.
struct LibcxxString {
  std::size_t allocated_plus_one;
  std::size_t size;
  const char* data;
};

namespace {

// Marks the characters of a long string that was changed. If they still are at `old_data`, the
// first `kept` are known to be as they were. A new buffer is marked whole, since the libraries have
// functions that fill it before the size is set.
template <class String>
void mark_characters(const String& string, std::size_t allocated, const char* old_data,
                     std::size_t kept) {
  if (string.data == old_data) {
    abi::mark(string.data + kept, string.size - kept + 1);
  } else {
    abi::mark(string.data, allocated);
  }
}

// Visits the pointers that vscanf or one of its kin takes from `targets`. A % in a set of
// characters counts as one more, which at worst costs a page scan.
template <class Visitor>  // void(void*)
void for_each_target(const char* format, std::va_list targets, Visitor visit) {
  std::va_list rest;
  va_copy(rest, targets);
  for (const char* at = std::strchr(format, '%'); at != nullptr; at = std::strchr(at + 1, '%')) {
    if (at[1] == '%') {
      ++at;
    } else if (at[1] != '*') {
      visit(va_arg(rest, void*));
    }
  }
  va_end(rest);
}

}  // namespace

extern "C" {

// Marks the lanes of a masked store. Bit n of `mask` stands for lane n.
void __snapshot_store_lanes(const char* first, std::uint64_t mask, std::size_t lane_size) noexcept {
  while (mask != 0) {
    const int begin = std::countr_zero(mask);
    const int count = std::countr_one(mask >> begin);
    __snapshot_store(first + begin * lane_size, count * lane_size);
    mask &= mask + (std::uint64_t{1} << begin);  // The carry clears the run.
  }
}

// Marks `text`, which may be null, with its terminator.
void __snapshot_store_c_string(const char* text) noexcept {
  if (text != nullptr) {
    __snapshot_store(text, std::strlen(text) + 1);
  }
}

// Lends the pointers that vscanf is about to take from `targets`.
void __snapshot_lend_scanned(const char* format, std::va_list targets, const void* frame) noexcept {
  for_each_target(format, targets,
                  [&](void* target) { __snapshot_lend(target, nullptr, "vscanf", frame); });
}

// Programs built by release 0.1 call this instead, after vscanf.
void __snapshot_escape_scanned(const char* format, std::va_list targets) noexcept {
  for_each_target(format, targets,
                  [](void* target) { __snapshot_escape(target, nullptr, "vscanf"); });
}

// These two mark a string that was changed, and its characters.
void __snapshot_store_std_string(const StdString* string, const char* old_data,
                                 std::size_t kept) noexcept {
  abi::mark(string, sizeof *string);
  if (string->data != string->short_data.data()) {
    mark_characters(*string, string->capacity + 1, old_data, kept);
  }
}

void __snapshot_store_libcxx_string(const LibcxxString* string, const char* old_data,
                                    std::size_t kept) noexcept {
  abi::mark(string, sizeof *string);
  if (string->allocated_plus_one % 2 != 0) {
    mark_characters(*string, string->allocated_plus_one - 1, old_data, kept);
  }
}
}

}  // namespace snapshot::library
