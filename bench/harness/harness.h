// What every workload shares: its command line, its random numbers, its clock and its output.
//
// A workload runs as `PROGRAM FILE [NAME=VALUE]...`, makes FILE anew, and prints one line for each
// phase: the phase's name, then NAME=VALUE for each figure. A wrong result ends it with status 1.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

namespace bench {

inline constexpr std::size_t page_bytes = 4096;
inline constexpr std::size_t mebibyte = std::size_t{1} << 20;

[[noreturn]] void fail(const char* what);
[[noreturn]] void fail_with_errno(const char* what);
// Ends with status 77, which tells the runner that this machine cannot run the workload.
[[noreturn]] void unavailable(const char* why);

inline void check(bool holds, const char* what) {
  if (!holds) [[unlikely]] {
    fail(what);
  }
}

inline void check_call(bool succeeded, const char* call) {
  if (!succeeded) [[unlikely]] {
    fail_with_errno(call);
  }
}

class Options {
 public:
  // `defaults` names the options that the workload takes.
  Options(int argc, char** argv, std::map<std::string, std::string> defaults);

  [[nodiscard]] const char* file() const { return file_; }
  [[nodiscard]] const std::string& text(const char* name) const { return values_.at(name); }
  [[nodiscard]] std::uint64_t number(const char* name) const { return std::stoull(text(name)); }

 private:
  const char* file_ = nullptr;
  std::map<std::string, std::string> values_;
};

// SplitMix64's finalizer: a bijection, so distinct inputs give distinct keys.
constexpr std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// Maps 64 random bits to a number below `limit`, without a division.
constexpr std::uint64_t scale(std::uint64_t bits, std::uint64_t limit) {
  return static_cast<std::uint64_t>((static_cast<__uint128_t>(bits) * limit) >> 64);
}

// Cheap enough to run inside a timed span, and replayed from its seed to check the result.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(scramble(seed)) {}
  std::uint64_t next() { return scramble(state_ += 0x9e3779b97f4a7c15); }
  std::uint64_t below(std::uint64_t limit) { return scale(next(), limit); }

 private:
  std::uint64_t state_;
};

// Maps each page, so that no system's timed span pays for read faults.
inline void read_each_page(const void* address, std::size_t bytes) {
  for (std::size_t offset = 0; offset < bytes; offset += page_bytes) {
    (void)static_cast<const volatile char*>(address)[offset];
  }
}

// Writes `bytes` zeros for real, so that they are no hole and no unwritten extent. If `length` is
// larger, a hole follows them.
void create_zeroed_file(const char* path, std::size_t bytes, std::size_t length = 0);

// The space that the files whose names begin with `path` take on their device.
double disk_bytes_beside(const char* path);

void allow_most_descriptors();

using Clock = std::chrono::steady_clock;
using Figures = std::map<std::string, double>;

void print(const std::string& phase, const Figures& figures);

// Two clock readings would add a fifth to a 300 ns commit, so only one in this many is timed. A
// prime keeps the samples out of step with anything periodic in the system under test.
inline constexpr std::uint64_t sparsely = 61;

// When a loop ends, and how often it reads the clock.
struct Pace {
  std::uint64_t operations = UINT64_MAX;
  std::chrono::milliseconds duration = std::chrono::hours(24);
  std::uint64_t sample_every = sparsely;
  Clock::duration pause{};  // A sleep after each sample, which a span leaves out.
};

struct Samples {
  std::uint64_t operations = 0;
  std::vector<Clock::duration> latencies;
  Clock::duration left_out{};
};

// Calls operation(0), operation(1) and so on. It stays out of line so that each build optimizes the
// same loop, whatever else its caller holds.
template <class Operation>
[[gnu::noinline]] Samples repeat(Pace pace, Operation operation) {
  Samples samples;
  const Clock::time_point deadline = Clock::now() + pace.duration;
  std::uint64_t done = 0;
  for (bool in_time = true; in_time && done < pace.operations;) {
    const Clock::time_point start = Clock::now();
    operation(done++);
    const Clock::time_point end = Clock::now();
    samples.latencies.push_back(end - start);
    in_time = end < deadline;
    if (pace.pause != Clock::duration::zero()) {
      std::this_thread::sleep_for(pace.pause);
      samples.left_out += Clock::now() - end;
    }
    for (std::uint64_t n = 1; n < pace.sample_every && done < pace.operations; ++n) {
      operation(done++);
    }
  }
  samples.operations = done;
  return samples;
}

// One timed span: from construction, through the operations and the close, to report().
class Span {
 public:
  Span();

  // Takes the operations of one thread. What follows the last call counts as the close.
  void add(const Samples& samples);
  // Runs work(0) on this thread, so that a run with one is a single-threaded process, and work(1)
  // and so on beside it. Adds their operations, and returns how many each made.
  std::vector<std::uint64_t> add_threads(std::size_t count,
                                         const std::function<Samples(std::size_t)>& work);
  void leave_out(const std::function<void()>& work);
  void report(const std::string& phase);

 private:
  Samples samples_;
  Clock::time_point start_;
  Clock::time_point close_;
};

}  // namespace bench
