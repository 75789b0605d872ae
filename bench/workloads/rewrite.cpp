// Rewrites a whole file, with a commit after each part. The runner states a lower memory limit.
#include <algorithm>
#include <memory>

#include "harness/mapping.h"

int main(int argc, char** argv) {
  using namespace bench;
  const Options options(argc, argv, {{"mib", "1024"}, {"mib_a_commit", "4"}});
  const std::size_t part = options.number("mib_a_commit") * mebibyte / sizeof(std::uint64_t);
  const std::size_t parts = options.number("mib") / options.number("mib_a_commit");
  create_zeroed_file(options.file(), parts * part * sizeof(std::uint64_t));

  auto mapping = std::make_unique<Mapping>(options.file());
  Span span;
  span.add(repeat({.operations = parts, .sample_every = 1}, [&](std::uint64_t n) {
    std::ranges::generate(mapping->words().subspan(n * part, part),
                          [index = n * part]() mutable { return scramble(++index); });
    mapping->sync();
  }));
  mapping.reset();
  span.report("commit");

  const Mapping reopened(options.file());
  for (std::size_t index = 0; const std::uint64_t word : reopened.words()) {
    check(word == scramble(++index), "the reopened file holds a wrong word");
  }
}
