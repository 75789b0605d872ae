// An SQLite transaction in WAL mode with synchronous=FULL. Blob handles change the 8 bytes in
// place, with no SQL to run for each update.
#include <sqlite3.h>

#include <string>

#include "updates/array.h"

namespace bench {
namespace {

constexpr int word_bytes = sizeof(std::uint64_t);
constexpr int row_bytes = row_words * word_bytes;

class SqliteArray : public Array {
 public:
  explicit SqliteArray(const char* path) {
    const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    expect_ok(sqlite3_open_v2(path, &database_, flags, nullptr));
    execute(
        "PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
        "PRAGMA cache_size=-1000000");
  }
  SqliteArray(const SqliteArray&) = delete;
  SqliteArray& operator=(const SqliteArray&) = delete;
  ~SqliteArray() override { expect_ok(sqlite3_close(database_)); }

  void fill(std::size_t words) {
    execute("CREATE TABLE rows(number INTEGER PRIMARY KEY, words BLOB)");
    execute("WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT " +
            std::to_string(words / row_words) + ") INSERT INTO rows SELECT i, zeroblob(" +
            std::to_string(row_bytes) + ") FROM n");
  }

  // Outside BEGIN, the transaction lasts as long as the blob handle.
  void commit(std::span<const Update> updates) override {
    for (const Update& update : updates) {
      const int offset = static_cast<int>(update.index % row_words) * word_bytes;
      expect_ok(sqlite3_blob_write(row_of(update.index), &update.value, word_bytes, offset));
    }
    close_blob();
  }

  void read(std::span<std::uint64_t> words) override {
    for (std::size_t index = 0; index < words.size(); index += row_words) {
      expect_ok(sqlite3_blob_read(row_of(index), &words[index], row_bytes, 0));
    }
    close_blob();
  }

 private:
  sqlite3_blob* row_of(std::uint64_t index) {
    const auto number = static_cast<sqlite3_int64>(index / row_words);
    expect_ok(blob_ != nullptr
                  ? sqlite3_blob_reopen(blob_, number)
                  : sqlite3_blob_open(database_, "main", "rows", "words", number, 1, &blob_));
    return blob_;
  }

  void close_blob() {
    expect_ok(sqlite3_blob_close(blob_));
    blob_ = nullptr;
  }

  void execute(const std::string& sql) {
    expect_ok(sqlite3_exec(database_, sql.c_str(), nullptr, nullptr, nullptr));
  }

  void expect_ok(int status) {
    if (status != SQLITE_OK) {
      fail(sqlite3_errmsg(database_));
    }
  }

  sqlite3* database_ = nullptr;
  sqlite3_blob* blob_ = nullptr;
};

}  // namespace

void create_array(const Options& options, std::size_t words) {
  SqliteArray(options.file()).fill(words);
}

std::unique_ptr<Array> open_array(const Options& options, std::size_t /*words*/) {
  return std::make_unique<SqliteArray>(options.file());
}

}  // namespace bench
