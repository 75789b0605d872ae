// A list, a B-tree or a hash table in a file. Each phase opens the file and closes it again.
#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <vector>

#include "structures/btree.h"
#include "structures/list.h"
#include "structures/mixes.h"

namespace bench {
namespace {

void run_list(const Options& options) {
  const std::uint64_t keys = options.number("keys");
  const auto traverse = [](const List& list, std::uint64_t expected) {
    std::uint64_t seen = 0;
    list.for_each([&](std::uint64_t value) { check(value == seen++, "the list is out of order"); });
    check(seen == expected, "the list has a wrong length");
  };
  Heap::create(options.file(), keys * 48 + mebibyte);
  measure<List>(options, "insert", 0, keys, [](List& list, std::uint64_t n) { list.push_back(n); });
  measure<List>(options, "traverse", 1, options.number("passes"),
                [&](List& list, std::uint64_t) { traverse(list, keys); });
  measure<List>(options, "delete", 0, keys, [](List& list, std::uint64_t n) {
    check(list.pop_front() == n, "the list returned a wrong value");
  });
  traverse(List(options), 0);
}

void run_btree(const Options& options) {
  const std::uint64_t keys = options.number("keys");
  const auto traverse = [](const BTree& tree, std::uint64_t expected) {
    std::uint64_t seen = 0;
    tree.for_each([&](BTree::Item item) {
      check(item.key == seen++ && item.value == ~item.key, "the B-tree holds a wrong item");
    });
    check(seen == expected, "the B-tree has a wrong number of keys");
  };
  std::vector<std::uint32_t> shuffled(keys);
  std::iota(shuffled.begin(), shuffled.end(), 0);
  std::mt19937 random;  // Its default seed gives every system the same order.

  Heap::create(options.file(), keys * 64 + mebibyte);
  std::ranges::shuffle(shuffled, random);
  measure<BTree>(options, "insert", 0, keys, [&](BTree& tree, std::uint64_t n) {
    const std::uint64_t key = shuffled[n];
    tree.insert({key, ~key});
  });
  measure<BTree>(options, "traverse", 1, options.number("passes"),
                 [&](BTree& tree, std::uint64_t) { traverse(tree, keys); });
  std::ranges::shuffle(shuffled, random);
  measure<BTree>(options, "delete", 0, keys, [&](BTree& tree, std::uint64_t n) {
    const std::uint64_t key = shuffled[n];
    check(tree.erase(key) == ~key, "the B-tree returned a wrong value");
  });
  traverse(BTree(options), 0);
}

// Blocks of one line, each allocated or freed in a transaction of its own. Only the program keeps
// their addresses, so the heap stays open.
void run_blocks(const Options& options) {
  using Block = std::array<std::uint64_t, 8>;
  std::vector<Ref<Block>> blocks(options.number("keys"));
  Heap::create(options.file(), blocks.size() * 96 + mebibyte);
  Heap heap(options);
  heap.root<Ref<Block>>();
  const auto measure = [&](const char* phase, auto change) {
    Span span;
    span.add(repeat({.operations = blocks.size()}, [&](std::uint64_t n) {
      heap.begin();
      change(blocks[n]);
      heap.commit();
    }));
    span.report(phase);
  };
  measure("allocate", [&](Ref<Block>& block) { block = heap.make<Block>(); });
  measure("free", [&](Ref<Block>& block) { heap.destroy(block); });
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  const bench::Options options(argc, argv,
                               {{"structure", "btree"},
                                {"keys", "1000000"},
                                {"passes", "20"},
                                {"mixes", "ABCDEFG"},
                                {"operations", "1000000"},
                                {"warm_up", "100000"},
                                {"ssd", ""},
                                {"cache_kib", "131072"},
                                {"sync", "1"}});
  const std::string& structure = options.text("structure");
  if (structure == "list") {
    bench::run_list(options);
  } else if (structure == "btree") {
    bench::run_btree(options);
  } else if (structure == "blocks") {
    bench::run_blocks(options);
  } else {
    bench::check(structure == "table", "the structures are list, btree, blocks and table");
    bench::run_mixes(options);
  }
}
