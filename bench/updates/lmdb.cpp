// An LMDB write transaction with the default, durable, flags. With variant=words each word
// is a row.
#include <lmdb.h>

#include <array>
#include <cstring>

#include "updates/array.h"

namespace bench {
namespace {

void check_lmdb(int status) { check(status == 0, mdb_strerror(status)); }

template <std::size_t row_words>
class LmdbArray : public Array {
  using Row = std::array<std::uint64_t, row_words>;

 public:
  LmdbArray(const char* path, std::size_t words) {
    check_lmdb(mdb_env_create(&environment_));
    check_lmdb(mdb_env_set_mapsize(environment_, 16 * words * sizeof(std::uint64_t)));
    check_lmdb(mdb_env_open(environment_, path, MDB_NOSUBDIR | MDB_NOLOCK, 0600));
    transact([&] { check_lmdb(mdb_dbi_open(transaction_, nullptr, MDB_INTEGERKEY, &table_)); });
  }
  LmdbArray(const LmdbArray&) = delete;
  LmdbArray& operator=(const LmdbArray&) = delete;
  ~LmdbArray() override { mdb_env_close(environment_); }

  void fill(std::size_t words) {
    transact([&] {
      for (std::size_t number = 0; number < words / row_words; ++number) {
        put(number, {}, MDB_APPEND);
      }
    });
  }

  void commit(std::span<const Update> updates) override {
    transact([&] {
      for (const Update& update : updates) {
        Row row = get(update.index / row_words);
        row[update.index % row_words] = update.value;
        put(update.index / row_words, row, 0);
      }
    });
  }

  void read(std::span<std::uint64_t> words) override {
    transact([&] {
      for (std::size_t index = 0; index < words.size(); index += row_words) {
        std::memcpy(&words[index], get(index / row_words).data(), sizeof(Row));
      }
    });
  }

 private:
  template <class Work>
  void transact(Work work) {
    check_lmdb(mdb_txn_begin(environment_, nullptr, 0, &transaction_));
    work();
    check_lmdb(mdb_txn_commit(transaction_));
  }

  Row get(std::size_t number) {
    MDB_val key{sizeof number, &number};
    MDB_val value{};
    check_lmdb(mdb_get(transaction_, table_, &key, &value));
    Row row;
    std::memcpy(row.data(), value.mv_data, sizeof row);
    return row;
  }

  void put(std::size_t number, Row row, unsigned flags) {
    MDB_val key{sizeof number, &number};
    MDB_val value{sizeof row, row.data()};
    check_lmdb(mdb_put(transaction_, table_, &key, &value, flags));
  }

  MDB_env* environment_ = nullptr;
  MDB_txn* transaction_ = nullptr;
  MDB_dbi table_ = 0;
};

}  // namespace

void create_array(const Options& options, std::size_t words) {
  options.text("variant") == "words" ? LmdbArray<1>(options.file(), words).fill(words)
                                     : LmdbArray<row_words>(options.file(), words).fill(words);
}

std::unique_ptr<Array> open_array(const Options& options, std::size_t words) {
  if (options.text("variant") == "words") {
    return std::make_unique<LmdbArray<1>>(options.file(), words);
  }
  return std::make_unique<LmdbArray<row_words>>(options.file(), words);
}

}  // namespace bench
