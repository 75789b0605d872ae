// Seeded choices that are the same with every standard library.
#pragma once

#include <cstdint>
#include <random>
#include <string>

namespace snapshot::crash {

class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t number() { return engine_(); }
  std::uint64_t below(std::uint64_t bound) { return engine_() % bound; }
  std::uint64_t between(std::uint64_t low, std::uint64_t high) {
    return low + below(high - low + 1);
  }
  bool one_in(std::uint64_t count) { return below(count) == 0; }

  // None is zero, so they never pass for a hole.
  std::string bytes(std::size_t count) {
    std::string text(count, '\0');
    for (char& byte : text) byte = static_cast<char>(between(1, 255));
    return text;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace snapshot::crash
