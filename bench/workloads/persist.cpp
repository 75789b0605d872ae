// Persists aligned blocks at random places through libpmem: by non-temporal stores, or by ordinary
// stores and a cache flush (clwb, or clflushopt on a processor without it).
#include <libpmem.h>

#include <algorithm>
#include <vector>

#include "harness/mapping.h"

int main(int argc, char** argv) {
  using namespace bench;
  const Options options(argc, argv, {{"how", "stream"}, {"bytes", "64"}, {"ms", "1000"}});
  check(options.text("how") == "stream" || options.text("how") == "flush",
        "how is stream or flush");
  const unsigned flags =
      options.text("how") == "stream" ? PMEM_F_MEM_NONTEMPORAL : PMEM_F_MEM_TEMPORAL;
  create_zeroed_file(options.file(), 16 * mebibyte);
  const Mapping mapping(options.file());
  const std::span<std::uint64_t> words = mapping.words();
  std::ranges::fill(words, 0);

  std::vector<std::uint64_t> block(options.number("bytes") / sizeof(std::uint64_t));
  const std::size_t blocks = words.size() / block.size();
  Random random(0);
  Span span;
  const Samples samples =
      repeat({.duration = std::chrono::milliseconds(options.number("ms"))}, [&](std::uint64_t n) {
        block.back() = n;
        pmem_memcpy(&words[random.below(blocks) * block.size()], block.data(),
                    std::span(block).size_bytes(), flags);
      });
  span.add(samples);
  span.report("copy");

  std::vector<std::uint64_t> expected(words.size());
  Random replay(0);
  for (std::uint64_t n = 0; n < samples.operations; ++n) {
    expected[(replay.below(blocks) + 1) * block.size() - 1] = n;
  }
  check(std::ranges::equal(words, expected), "the file differs from what was copied");
}
