// A durable array of 8-byte words. Each system has one implementation, linked with main.cpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "harness/harness.h"

namespace bench {

struct Update {
  std::uint64_t index;
  std::uint64_t value;
};

// The databases keep this many words in a row, so that their files are about as large as the rest.
inline constexpr std::size_t row_words = 8;

class Array {
 public:
  Array() = default;
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  virtual ~Array() = default;

  // Makes the updates in order, and returns once they are durable.
  virtual void commit(std::span<const Update> updates) = 0;
  virtual void read(std::span<std::uint64_t> words) = 0;
};

// The array starts as zeros.
void create_array(const Options& options, std::size_t words);
std::unique_ptr<Array> open_array(const Options& options, std::size_t words);

}  // namespace bench
