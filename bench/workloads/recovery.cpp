// Kills a writer, and times the open that recovers its file. The file is sparse, and the commits
// are the same whatever its size.
#include <sys/wait.h>

#include <csignal>
#include <map>
#include <memory>

#include "harness/mapping.h"

namespace bench {
namespace {

constexpr std::size_t hot_words = 16 * mebibyte / sizeof(std::uint64_t);
constexpr std::size_t updates_a_commit = 10;

[[noreturn]] void write_and_die(const char* path, std::uint64_t updates) {
  const Mapping mapping(path);
  Random random(0);
  for (std::uint64_t n = 1; n <= updates; ++n) {
    mapping.words()[random.below(hot_words)] = n;
    if (n % updates_a_commit == 0) {
      mapping.sync();
    }
  }
  (void)raise(SIGKILL);
  fail("the writer outlived its kill");
}

void run(const Options& options) {
  const std::uint64_t updates = options.number("commits") * updates_a_commit;
  create_zeroed_file(options.file(), hot_words * sizeof(std::uint64_t));
  check_call(truncate(options.file(), static_cast<off_t>(options.number("mib") * mebibyte)) == 0,
             options.file());
  if (fork() == 0) {
    write_and_die(options.file(), updates);
  }
  int status = 0;
  check(wait(&status) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL,
        "the writer failed");
  const std::string log = std::string(options.file()) + ".snapshot-log";
  check_call(access(log.c_str(), F_OK) == 0, log.c_str());

  std::unique_ptr<Mapping> mapping;
  Span span;
  span.add(repeat({.operations = 1},
                  [&](std::uint64_t) { mapping = std::make_unique<Mapping>(options.file()); }));
  span.report("open");

  std::map<std::uint64_t, std::uint64_t> expected;
  Random random(0);
  for (std::uint64_t n = 1; n <= updates; ++n) {
    expected[random.below(hot_words)] = n;
  }
  for (const auto& [index, value] : expected) {
    check(mapping->words()[index] == value, "recovery lost a commit");
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  bench::run({argc, argv, {{"mib", "1024"}, {"commits", "1000"}}});
}
