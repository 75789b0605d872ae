// Store-heavy code that touches no mapping: what the rest of a program pays for the pass.
#include <malloc.h>

#include <algorithm>
#include <charconv>
#include <numeric>
#include <set>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "harness/harness.h"
#include "workloads/unmapped_kernels.h"

namespace bench {
namespace {

// Small enough to stay in the cache, where misses cannot hide the cost of the checks.
constexpr unsigned key_bits = 14;
constexpr std::size_t key_count = std::size_t{1} << key_bits;

using Keys = std::vector<std::uint32_t>;

// A number, or a list of trees.
struct Tree {
  std::uint32_t number = 0;
  std::vector<Tree> children;
};

void print(std::span<const std::uint32_t> keys, std::string& text) {
  if (keys.size() == 1) {
    text += std::to_string(keys[0]);
    return;
  }
  const std::size_t part = keys.size() / 4;
  for (std::size_t first = 0; first < keys.size(); first += part) {
    text += first == 0 ? '[' : ',';
    print(keys.subspan(first, part), text);
  }
  text += ']';
}

Tree parse(std::string_view& text) {
  Tree tree;
  if (text.front() != '[') {
    text.remove_prefix(std::from_chars(text.begin(), text.end(), tree.number).ptr - text.begin());
    return tree;
  }
  while (text.front() != ']') {
    text.remove_prefix(1);
    tree.children.push_back(parse(text));
  }
  text.remove_prefix(1);
  return tree;
}

std::uint64_t sum(const Tree& tree) {
  std::uint64_t total = tree.number;
  for (const Tree& child : tree.children) {
    total += sum(child);
  }
  return total;
}

template <class Kernel>
void measure(const Options& options, const char* phase, Kernel is_right) {
  const Pace pace{.duration = std::chrono::milliseconds(options.number("ms")), .sample_every = 1};
  Span span;
  span.add(repeat(pace, [&](std::uint64_t) { check(is_right(), "a kernel's result is wrong"); }));
  span.report(phase);
}

void run(const Options& options) {
  // Or luck decides whether each pass faults its memory in again, which would hide the checks too.
  mallopt(M_TRIM_THRESHOLD, 64 * mebibyte);
  mallopt(M_MMAP_THRESHOLD, 16 * mebibyte);

  Keys keys(key_count);
  Random random(0);
  std::ranges::generate(keys, [&] { return scramble(random.below(key_count)); });
  const std::multiset<std::uint32_t> in_order(keys.begin(), keys.end());
  const Keys sorted(in_order.begin(), in_order.end());
  const std::size_t distinct = std::set(keys.begin(), keys.end()).size();
  const std::uint64_t total = std::accumulate(keys.begin(), keys.end(), std::uint64_t{0});
  std::string text;
  print(keys, text);

  Keys copy;
  Keys spare(key_count);
  std::vector<slot> slots;
  measure(options, "C-sorting", [&] {
    copy = keys;
    radix_sort(copy.data(), spare.data(), key_count);
    return copy == sorted;
  });
  measure(options, "C-hashing", [&] {
    slots.assign(2 * key_count, {});
    return count_distinct(keys.data(), key_count, slots.data(), key_bits + 1) == distinct;
  });
  measure(options, "C++-sorting", [&] {
    copy = keys;
    std::ranges::sort(copy);
    return copy == sorted;
  });
  measure(options, "C++-hashing", [&] {
    std::unordered_map<std::uint32_t, std::uint32_t> counts;
    for (const std::uint32_t key : keys) {
      ++counts[key];
    }
    return counts.size() == distinct;
  });
  measure(options, "C++-strings", [&] {
    std::string printed;
    print(keys, printed);
    return printed == text;
  });
  measure(options, "C++-parsing", [&] {
    std::string_view rest = text;
    return sum(parse(rest)) == total;
  });
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { bench::run({argc, argv, {{"ms", "300"}}}); }
