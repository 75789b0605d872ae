// YCSB-style mixes over the hash table, with Zipfian keys.
#pragma once

#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include "structures/hash_table.h"

namespace bench {

// Ranks below `keys` with YCSB's skew, by the method of Gray et al., "Quickly Generating
// Billion-Record Synthetic Databases". They are drawn ahead, since a draw costs more than a lookup.
inline std::vector<std::uint32_t> zipfian_ranks(std::uint64_t keys, std::size_t count) {
  constexpr double theta = 0.99;
  const auto n = static_cast<double>(keys);
  const double zeta_2 = 1 + std::pow(0.5, theta);
  double zeta_n = 0;
  for (std::uint64_t rank = 1; rank <= keys; ++rank) {
    zeta_n += std::pow(rank, -theta);
  }
  const double eta = (1 - std::pow(2 / n, 1 - theta)) / (1 - zeta_2 / zeta_n);
  Random random(0);
  std::vector<std::uint32_t> ranks(count);
  for (std::uint32_t& rank : ranks) {
    const double u = std::ldexp(static_cast<double>(random.next() >> 11), -53);
    const double drawn =
        u * zeta_n < zeta_2 ? u * zeta_n >= 1 : n * std::pow(eta * u - eta + 1, 1 / (1 - theta));
    rank = static_cast<std::uint32_t>(std::min(drawn, n - 1));
  }
  return ranks;
}

// What the table should hold. The keys are consecutive, so an array will do.
struct ModelTable {
  [[nodiscard]] std::uint64_t get(std::uint64_t key) const { return values[key]; }
  void update(std::uint64_t key, std::uint64_t value) { values[key] = value; }
  void insert(std::uint64_t /*key*/, std::uint64_t value) { values.push_back(value); }
  void erase(std::uint64_t /*key*/) {}

  std::vector<std::uint64_t> values;
};

// Issues the operations, and folds all that it reads into a digest.
struct Client {
  static constexpr std::uint64_t longest_scan = 10;

  template <class Table>
  void step(Table& table, char mix, std::uint64_t n, std::uint64_t rank) {
    // The popular keys are scattered over the table, and are others for each mix.
    const std::uint64_t key =
        oldest + scale(scramble(rank << 8 | mix), end - oldest - longest_scan);
    switch (mix) {
      case 'A':
        return random.below(2) == 0 ? table.update(key, n) : note(table.get(key));
      case 'B':
        return random.below(20) == 0 ? table.update(key, n) : note(table.get(key));
      case 'C':
        return note(table.get(key));
      case 'D':
        if (n % 3 == 1) {
          return note(table.get(end - 1 - rank));
        }
        return n % 3 == 0 ? table.insert(end++, n) : table.erase(oldest++);
      case 'E':
        return table.update(key, table.get(key) + 1);
      case 'F':
        for (std::uint64_t length = 1 + random.below(longest_scan); length > 0; --length) {
          note(table.get(key + length));
        }
        return;
      case 'G':
        return table.update(key, n);
      default:
        fail("the mixes are A to G");
    }
  }

  void note(std::uint64_t value) { digest = digest * 31 + value; }

  std::uint64_t end;
  std::uint64_t oldest = 0;
  std::uint64_t digest = 0;
  Random random{1};
};

inline void run_mixes(const Options& options) {
  const std::uint64_t keys = options.number("keys");
  const std::uint64_t operations = options.number("operations");
  const std::vector<std::uint32_t> ranks =
      zipfian_ranks(keys, operations + options.number("warm_up"));
  Heap::create(options.file(), HashTable::file_bytes(keys));
  HashTable(options).load(keys);

  Client client{keys};
  for (const char mix : options.text("mixes")) {
    measure<HashTable>(
        options, {mix}, ranks.size() - operations, operations,
        [&](HashTable& table, std::uint64_t n) { client.step(table, mix, n, ranks[n]); });
  }

  ModelTable model{std::vector<std::uint64_t>(keys)};
  std::iota(model.values.begin(), model.values.end(), 0);
  Client replay{keys};
  for (const char mix : options.text("mixes")) {
    for (std::uint64_t n = 0; n < ranks.size(); ++n) {
      replay.step(model, mix, n, ranks[n]);
    }
  }
  check(client.digest == replay.digest, "a read returned a wrong value");
  const HashTable table(options);
  check(table.size() == replay.end - replay.oldest, "the table has a wrong number of keys");
  for (std::uint64_t key = replay.oldest; key < replay.end; ++key) {
    check(table.get(key) == model.get(key), "the table holds a wrong value");
  }
}

}  // namespace bench
