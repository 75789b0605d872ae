#include "harness/harness.h"

#include <err.h>
#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <utility>

namespace bench {
namespace {

double seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

double peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

void reset_peak_resident_bytes() { std::ofstream("/proc/self/clear_refs") << 5; }

[[noreturn]] void usage(const char* program, const std::map<std::string, std::string>& defaults) {
  std::cerr << "usage: " << program << " NEW-FILE";
  for (const auto& [name, value] : defaults) {
    std::cerr << " [" << name << '=' << value << ']';
  }
  std::cerr << '\n';
  _exit(2);
}

}  // namespace

void fail(const char* what) { errx(1, "%s", what); }

void fail_with_errno(const char* what) { err(1, "%s", what); }

Options::Options(int argc, char** argv, std::map<std::string, std::string> defaults)
    : values_(std::move(defaults)) {
  if (argc < 2 || argv[1][0] == '-') {
    usage(argv[0], values_);
  }
  file_ = argv[1];
  if (access(file_, F_OK) == 0) {
    errx(2, "%s exists; name a new file", file_);
  }
  for (const std::string& argument : std::vector<std::string>(argv + 2, argv + argc)) {
    const std::size_t equals = argument.find('=');
    const auto option = values_.find(argument.substr(0, equals));
    if (equals == std::string::npos || option == values_.end()) {
      usage(argv[0], values_);
    }
    option->second = argument.substr(equals + 1);
  }
}

void create_zeroed_file(const char* path, std::size_t bytes) {
  const int file = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
  check_call(file >= 0, path);
  // Larger writes would get large folios, and the kernel's msync would then write a whole folio for
  // each changed word.
  const std::vector<char> zeros(page_bytes);
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t written = write(file, zeros.data(), std::min(zeros.size(), bytes - done));
    check_call(written > 0, path);
    done += static_cast<std::size_t>(written);
  }
  check_call(fsync(file) == 0 && close(file) == 0, path);
}

void print(const std::string& phase, const Figures& figures) {
  std::cout << phase;
  for (const auto& [name, value] : figures) {
    std::cout << ' ' << name << '=' << value;
  }
  std::cout << '\n' << std::flush;
}

Span::Span() {
  malloc_trim(0);  // What the set-up freed is not part of the peak.
  reset_peak_resident_bytes();
  start_ = close_ = Clock::now();
}

void Span::add(const Samples& samples) {
  samples_.operations += samples.operations;
  samples_.latencies.insert(samples_.latencies.end(), samples.latencies.begin(),
                            samples.latencies.end());
  close_ = Clock::now();
}

void Span::report(const std::string& phase) {
  const Clock::time_point end = Clock::now();
  std::vector<Clock::duration>& latencies = samples_.latencies;
  check(!latencies.empty(), "no operation ran");
  std::ranges::sort(latencies);
  const auto operations = static_cast<double>(samples_.operations);
  const Figures figures{
      {"operations", operations},
      {"ns", seconds(end - start_) * 1e9 / operations},
      {"ns_before_close", seconds(close_ - start_) * 1e9 / operations},
      {"p50_ns", seconds(latencies[latencies.size() / 2]) * 1e9},
      {"p99_ns", seconds(latencies[latencies.size() * 99 / 100]) * 1e9},
      {"peak_bytes", peak_resident_bytes()},
  };
  print(phase, figures);
}

}  // namespace bench
