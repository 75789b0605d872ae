// Copies and fills of a few bytes, which take less time than the jump to libc would.
#pragma once

#include <array>
#include <cstddef>
#include <cstring>

namespace snapshot::api {

inline constexpr std::size_t short_write = 32;

// The `width` bytes at `offset` of what a copy or a fill is to write.
template <std::size_t width>
std::array<char, width> piece_of(const void* from, std::size_t offset) {
  std::array<char, width> piece;
  std::memcpy(piece.data(), static_cast<const char*>(from) + offset, width);
  return piece;
}

template <std::size_t width>
std::array<char, width> piece_of(int byte, std::size_t /*offset*/) {
  std::array<char, width> piece;
  piece.fill(static_cast<char>(byte));
  return piece;
}

// Writes up to twice `width` bytes, as a first and a last piece that may overlap. Both are read
// before either is written, as memmove must.
template <std::size_t width = short_write / 2, class Source>
void write_short(void* to, Source from, std::size_t length) {
  if (length >= width) {
    const auto first = piece_of<width>(from, 0);
    const auto last = piece_of<width>(from, length - width);
    std::memcpy(to, first.data(), width);
    std::memcpy(static_cast<char*>(to) + length - width, last.data(), width);
  } else if constexpr (width > 1) {
    write_short<width / 2>(to, from, length);
  }
}

}  // namespace snapshot::api
