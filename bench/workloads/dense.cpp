// Writes a whole mapping, twice, and only then commits. The first pass pays for first touches.
//   how=loop     a dense counted loop
//   how=memcpy   one memcpy
//   how=stores   stores that the compiler may not merge, so that each is marked
#include <cstring>
#include <fstream>
#include <vector>

#include "harness/mapping.h"

namespace bench {
namespace {

// The process's anonymous memory, but for the private pages of the mapping.
double anonymous_bytes_outside(std::span<const std::uint64_t> words) {
  const auto first = reinterpret_cast<std::uintptr_t>(words.data());
  std::ifstream maps("/proc/self/smaps");
  double bytes = 0;
  bool is_outside = false;
  for (std::string label, rest; maps >> label && std::getline(maps, rest);) {
    if (!label.ends_with(':')) {
      is_outside = std::stoull(label, nullptr, 16) - first >= words.size_bytes();
    } else if (label == "Anonymous:" && is_outside) {
      bytes += std::stod(rest) * 1024;
    }
  }
  return bytes;
}

// A virtual machine's host may take back free memory, and is slow to supply it again. The file's
// pages were supplied as it was made; this does the same for those of a working copy.
void use_and_free_memory(std::size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  check_call(memory != MAP_FAILED && munmap(memory, bytes) == 0, "mmap");
}

template <class Word>
void count_into(Word* words, std::size_t count, std::uint64_t first) {
  for (std::size_t n = 0; n < count; ++n) {
    words[n] = first + n;
  }
}

void run(const Options& options) {
  const std::string& how = options.text("how");
  check(how == "loop" || how == "memcpy" || how == "stores", "how is loop, memcpy or stores");
  const std::size_t count = options.number("mib") * mebibyte / sizeof(std::uint64_t);
  std::vector<std::uint64_t> source(how == "memcpy" ? count + 2 : 0);
  count_into(source.data(), source.size(), 0);
  create_zeroed_file(options.file(), count * sizeof(std::uint64_t));
  {
    const Mapping mapping(options.file());
    std::uint64_t* words = mapping.words().data();
    const double before = anonymous_bytes_outside(mapping.words());
    use_and_free_memory(mapping.words().size_bytes());
    for (const std::uint64_t pass : {1, 2}) {
      Span span;
      span.add(repeat({.operations = 1}, [&](std::uint64_t) {
        if (how == "loop") {
          count_into(words, count, pass);
        } else if (how == "stores") {
          count_into<volatile std::uint64_t>(words, count, pass);
        } else {
          std::memcpy(words, &source[pass], count * sizeof(std::uint64_t));
        }
      }));
      const char* phase = pass == 1 ? "first" : "again";
      span.report(phase);
      const double tracking = anonymous_bytes_outside(mapping.words()) - before;
      print(phase, {{"tracking_share", tracking / mapping.words().size_bytes()}});
    }
    mapping.sync();
  }
  const Mapping reopened(options.file());
  for (std::size_t n = 0; n < count; ++n) {
    check(reopened.words()[n] == n + 2, "the reopened file holds a wrong word");
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { bench::run({argc, argv, {{"how", "loop"}, {"mib", "1024"}}}); }
