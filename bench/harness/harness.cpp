#include "harness/harness.h"

#include <err.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <future>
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

void unavailable(const char* why) { err(77, "%s", why); }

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

void create_zeroed_file(const char* path, std::size_t bytes, std::size_t length) {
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
  check_call(length <= bytes || ftruncate(file, static_cast<off_t>(length)) == 0, path);
  check_call(fsync(file) == 0 && close(file) == 0, path);
}

double disk_bytes_beside(const char* path) {
  const std::filesystem::path first = std::filesystem::absolute(path);
  double bytes = 0;
  for (const auto& entry : std::filesystem::directory_iterator(first.parent_path())) {
    if (!entry.path().string().starts_with(first.string())) continue;
    struct stat status{};
    check_call(stat(entry.path().c_str(), &status) == 0, entry.path().c_str());
    bytes += static_cast<double>(status.st_blocks) * S_BLKSIZE;
  }
  return bytes;
}

void allow_most_descriptors() {
  rlimit limit{};
  check_call(getrlimit(RLIMIT_NOFILE, &limit) == 0, "getrlimit");
  limit.rlim_cur = limit.rlim_max;
  check_call(setrlimit(RLIMIT_NOFILE, &limit) == 0, "setrlimit");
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
  start_ += samples.left_out;
  close_ = Clock::now();
}

std::vector<std::uint64_t> Span::add_threads(std::size_t count,
                                             const std::function<Samples(std::size_t)>& work) {
  std::vector<std::future<Samples>> runs;
  for (std::size_t thread = 0; thread < count; ++thread) {
    runs.push_back(
        std::async(thread == 0 ? std::launch::deferred : std::launch::async, work, thread));
  }
  std::vector<std::uint64_t> operations;
  for (std::future<Samples>& run : runs) {
    const Samples samples = run.get();
    add(samples);
    operations.push_back(samples.operations);
  }
  return operations;
}

void Span::leave_out(const std::function<void()>& work) {
  const Clock::time_point before = Clock::now();
  work();
  const Clock::duration taken = Clock::now() - before;
  start_ += taken;
  close_ += taken;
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
      {"max_ns", seconds(latencies.back()) * 1e9},
      {"peak_bytes", peak_resident_bytes()},
  };
  print(phase, figures);
}

}  // namespace bench
