// A RocksDB write batch with `sync`, which shares one flush among the threads that wait. A word is
// a key, and one that was never written is absent. The other options are the defaults.
#if __has_include(<rocksdb/c.h>)  // The linters run without it.
#include <rocksdb/c.h>

#include <cstring>

#include "updates/array.h"

namespace bench {
namespace {

constexpr std::size_t word_bytes = sizeof(std::uint64_t);

class RocksArray : public Array {
 public:
  explicit RocksArray(const char* path) {
    rocksdb_options_t* options = rocksdb_options_create();
    rocksdb_options_set_create_if_missing(options, 1);
    char* error = nullptr;
    database_ = rocksdb_open(options, path, &error);
    check(error == nullptr, error);
    rocksdb_options_destroy(options);
    rocksdb_writeoptions_set_sync(durably_, 1);
  }
  RocksArray(const RocksArray&) = delete;
  RocksArray& operator=(const RocksArray&) = delete;
  ~RocksArray() override {
    rocksdb_close(database_);
    rocksdb_writeoptions_destroy(durably_);
  }

  void commit(std::span<const Update> updates) override {
    rocksdb_writebatch_t* batch = rocksdb_writebatch_create();
    for (const Update& update : updates) {
      rocksdb_writebatch_put(batch, reinterpret_cast<const char*>(&update.index), word_bytes,
                             reinterpret_cast<const char*>(&update.value), word_bytes);
    }
    char* error = nullptr;
    rocksdb_write(database_, durably_, batch, &error);
    check(error == nullptr, error);
    rocksdb_writebatch_destroy(batch);
  }

  void read(std::span<std::uint64_t> words) override {
    rocksdb_readoptions_t* options = rocksdb_readoptions_create();
    rocksdb_iterator_t* row = rocksdb_create_iterator(database_, options);
    for (rocksdb_iter_seek_to_first(row); rocksdb_iter_valid(row) != 0; rocksdb_iter_next(row)) {
      std::size_t bytes = 0;
      std::uint64_t index = 0;
      std::memcpy(&index, rocksdb_iter_key(row, &bytes), word_bytes);
      std::memcpy(&words[index], rocksdb_iter_value(row, &bytes), word_bytes);
    }
    rocksdb_iter_destroy(row);
    rocksdb_readoptions_destroy(options);
  }

 private:
  rocksdb_t* database_ = nullptr;
  rocksdb_writeoptions_t* durably_ = rocksdb_writeoptions_create();
};

}  // namespace

void create_array(const Options& /*options*/, std::size_t /*words*/) {}

std::unique_ptr<Array> open_array(const Options& options, std::size_t /*words*/) {
  return std::make_unique<RocksArray>(options.file());
}

}  // namespace bench
#endif
