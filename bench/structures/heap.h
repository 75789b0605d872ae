// A heap in a file, with one interface over Boost.Interprocess and libpmemobj, so that each data
// structure is written once and every system runs the same algorithm on the same nodes.
//
// begin(), save() and flush() are what libpmemobj needs to be told. Over a mapping they are empty.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "harness/harness.h"

#ifdef BENCH_PMDK
#include "structures/pmdk_heap.h"
#else
#include "structures/mapped_heap.h"
#endif

namespace bench {

// A pointer that is stored in the file. It costs one addition to follow, which is less than a
// PMEMoid or an offset_ptr does.
template <class T>
struct Ref {
  std::uint64_t offset;
  explicit operator bool() const { return offset != 0; }
};

class Heap : public HeapFile {
 public:
  using HeapFile::HeapFile;

  template <class T>
  T& operator[](Ref<T> ref) const {
    return *reinterpret_cast<T*>(base() + ref.offset);
  }

  // New objects are not initialized, and need no save().
  template <class T>
  Ref<T> make(std::size_t count = 1) {
    return {allocate(count * sizeof(T))};
  }

  template <class T>
  void destroy(Ref<T> ref, std::size_t count = 1) {
    deallocate(ref.offset, count * sizeof(T));
  }

  template <class T>
  void will_change(const T& object) {
    save(&object, sizeof(T));
  }

  // Follows a write to spare capacity, whose old bytes nobody needs back.
  template <class T>
  void filled_unused(const T& object) {
    flush(&object, sizeof(T));
  }
};

// Opens the file as a Structure, and times the operations and the close. Operations before
// `warm_up` are not timed.
template <class Structure, class Operation>
void measure(const Options& options, const std::string& phase, std::uint64_t warm_up,
             std::uint64_t operations, Operation operation) {
  auto structure = std::make_unique<Structure>(options);
  for (std::uint64_t n = 0; n < warm_up; ++n) {
    operation(*structure, n);
  }
  Span span;
  const Pace pace{.operations = operations, .sample_every = operations > 10000 ? sparsely : 1};
  span.add(repeat(pace, [&](std::uint64_t n) { operation(*structure, warm_up + n); }));
  structure.reset();
  span.report(phase);
}

}  // namespace bench
