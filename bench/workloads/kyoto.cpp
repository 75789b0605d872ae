// Transactions of random updates in a Kyoto Cabinet HashDB, built against stock or the port.
#include <kchashdb.h>

#include <vector>

#include "harness/harness.h"

namespace bench {
namespace {

using kyotocabinet::HashDB;

class Database {
 public:
  Database(const char* path, std::uint64_t keys) {
    expect(database_.tune_buckets(static_cast<std::int64_t>(2 * keys)) && database_.open(path));
  }

  void set(std::uint64_t key, std::uint64_t value) {
    expect(database_.set(bytes(key), sizeof key, bytes(value), sizeof value));
  }
  std::uint64_t get(std::uint64_t key) {
    std::uint64_t value = 0;
    expect(database_.get(bytes(key), sizeof key, bytes(value), sizeof value) == sizeof value);
    return value;
  }
  void begin(bool hard) { expect(database_.begin_transaction(hard)); }
  void commit() { expect(database_.end_transaction(true)); }
  void synchronize() { expect(database_.synchronize(true)); }
  void close() { expect(database_.close()); }

 private:
  static char* bytes(std::uint64_t& word) { return reinterpret_cast<char*>(&word); }

  void expect(bool succeeded) {
    if (!succeeded) {
      fail(database_.error().message());
    }
  }

  HashDB database_;
};

void run(const Options& options) {
  const std::uint64_t keys = options.number("keys");
  const std::uint64_t updates = options.number("updates");
  const bool hard = options.number("hard") != 0;
  Database database(options.file(), keys);
  for (std::uint64_t key = 0; key < keys; ++key) {
    database.set(key, 0);
  }
  database.synchronize();

  Random random(0);
  const Pace pace{.duration = std::chrono::milliseconds(options.number("ms")), .sample_every = 1};
  Span span;
  const Samples samples = repeat(pace, [&](std::uint64_t n) {
    database.begin(hard);
    for (std::uint64_t update = 0; update < updates; ++update) {
      database.set(random.below(keys), n + 1);
    }
    database.commit();
  });
  span.add(samples);
  database.close();
  span.report("transaction");

  std::vector<std::uint64_t> expected(keys);
  Random replay(0);
  for (std::uint64_t update = 0; update < samples.operations * updates; ++update) {
    expected[replay.below(keys)] = update / updates + 1;
  }
  Database reopened(options.file(), keys);
  for (std::uint64_t key = 0; key < keys; ++key) {
    check(reopened.get(key) == expected[key], "the reopened database holds a wrong value");
  }
  reopened.close();
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  bench::run({argc, argv, {{"updates", "1"}, {"hard", "1"}, {"keys", "100000"}, {"ms", "1000"}}});
}
