// One interface over several heaps, so that each data structure
// is written once and every system runs the same algorithm on the same nodes.
//
// begin(), save() and flush() are what libpmemobj needs to be told. Over a mapping they are empty.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "harness/harness.h"
#include "harness/ssd.h"

#if defined(BENCH_POOL) || defined(BENCH_MALLOC)
#include "structures/pointer_heap.h"
#else
#include "structures/offset_heap.h"
#endif

namespace bench {

// Opens the file as a Structure, and times the operations and the close. Operations before
// `warm_up` are not timed. With ssd=FOLDER, the operations run on an emulated SSD in that folder.
template <class Structure, class Operation>
void measure(const Options& options, const std::string& phase, std::uint64_t warm_up,
             std::uint64_t operations, Operation operation) {
  auto structure = std::make_unique<Structure>(options);
  std::uint64_t done = 0;
  const auto run_until = [&](std::uint64_t end) {
    while (done < end) operation(*structure, done++);
  };
  std::optional<Ssd> ssd;
  if (!options.text("ssd").empty()) {
    run_until(warm_up / 10);  // Snapshot may map the file itself only at its first commit.
    ssd.emplace(options.file(), options.text("ssd"), options.number("cache_kib") * 1024);
  }
  run_until(warm_up);
  const std::uint64_t early_misses = ssd ? ssd->misses() : 0;

  Span span;
  const Pace pace{.operations = operations, .sample_every = operations > 10000 ? sparsely : 1};
  span.add(repeat(pace, [&](std::uint64_t n) { operation(*structure, warm_up + n); }));
  if (ssd) {
    print(phase, {{"misses", static_cast<double>(ssd->misses() - early_misses) / operations}});
    ssd.reset();
  }
  structure.reset();
  span.report(phase);
}

}  // namespace bench
