// Bare protocols with no locks, checksums or recovery, to compare with. The variants:
//   pmem-floor   the same bytes by non-temporal stores, and one fence; not atomic
//   disk-floor   the same bytes appended to a zero-filled file, and one fdatasync
//   dirty-list   an undo log written at each store; the commit finds the changes in a volatile list
//   read-log     the same, but the commit reads them back from the log
#include <immintrin.h>

#include <algorithm>
#include <vector>

#include "harness/mapping.h"
#include "updates/array.h"

namespace bench {
namespace {

void stream(std::uint64_t& word, std::uint64_t value) {
  _mm_stream_si64(reinterpret_cast<long long*>(&word), static_cast<long long>(value));
}

class PmemFloor : public Array {
 public:
  explicit PmemFloor(const char* path) : mapping_(path) {}

  void commit(std::span<const Update> updates) override {
    for (const Update& update : updates) {
      stream(mapping_.words()[update.index], update.value);
    }
    _mm_sfence();
  }

  void read(std::span<std::uint64_t> words) override {
    std::ranges::copy(mapping_.words(), words.begin());
  }

 private:
  Mapping mapping_;
};

class DiskFloor : public Array {
 public:
  explicit DiskFloor(const char* path) : file_(open(path, O_RDWR)) { check_call(file_ >= 0, path); }
  DiskFloor(const DiskFloor&) = delete;
  DiskFloor& operator=(const DiskFloor&) = delete;
  ~DiskFloor() override { close(file_); }

  void commit(std::span<const Update> updates) override {
    const auto bytes = static_cast<ssize_t>(updates.size_bytes());
    check_call(write(file_, updates.data(), updates.size_bytes()) == bytes, "write");
    check_call(fdatasync(file_) == 0, "fdatasync");
  }

  void read(std::span<std::uint64_t> words) override {
    std::vector<Update> updates(page_bytes);
    const std::size_t bytes = updates.size() * sizeof(Update);
    for (ssize_t got = 0; (got = ::read(file_, updates.data(), bytes)) > 0;) {
      for (const Update& update : std::span(updates).first(got / sizeof(Update))) {
        if (update.value != 0) {
          words[update.index] = update.value;
        }
      }
    }
  }

 private:
  int file_;
};

// The file holds the words, and then the log: a count, and an index and an old value for each
// store.
class UndoModel : public Array {
 public:
  static constexpr std::size_t log_bytes = mebibyte;

  UndoModel(const char* path, std::size_t words, bool keeps_list)
      : mapping_(path),
        log_(mapping_.words().subspan(words)),
        working_copy_(mapping_.words().data(), log_.data()),
        keeps_list_(keeps_list) {}

  void commit(std::span<const Update> updates) override {
    check(updates.size_bytes() < log_bytes, "the commit does not fit in the log");
    for (std::size_t n = 0; n < updates.size(); ++n) {
      stream(logged_index(n), updates[n].index);
      stream(logged_value(n), working_copy_[updates[n].index]);
      working_copy_[updates[n].index] = updates[n].value;
      if (keeps_list_) {
        dirty_list_.push_back(updates[n].index);
      }
    }
    stream(log_[0], updates.size());
    _mm_sfence();
    for (std::size_t n = 0; n < updates.size(); ++n) {
      const std::uint64_t index = keeps_list_ ? dirty_list_[n] : logged_index(n);
      stream(mapping_.words()[index], working_copy_[index]);
    }
    _mm_sfence();
    stream(log_[0], 0);
    _mm_sfence();
    dirty_list_.clear();
  }

  void read(std::span<std::uint64_t> words) override {
    std::ranges::copy(working_copy_, words.begin());
  }

 private:
  std::uint64_t& logged_index(std::size_t n) { return log_[2 * n + 2]; }
  std::uint64_t& logged_value(std::size_t n) { return log_[2 * n + 3]; }

  Mapping mapping_;
  std::span<std::uint64_t> log_;
  std::vector<std::uint64_t> working_copy_;
  std::vector<std::uint64_t> dirty_list_;
  bool keeps_list_;
};

}  // namespace

void create_array(const Options& options, std::size_t words) {
  const bool has_log = !options.text("variant").ends_with("floor");
  create_zeroed_file(options.file(),
                     words * sizeof(std::uint64_t) + (has_log ? UndoModel::log_bytes : 0));
}

std::unique_ptr<Array> open_array(const Options& options, std::size_t words) {
  const std::string& variant = options.text("variant");
  if (variant == "pmem-floor") {
    return std::make_unique<PmemFloor>(options.file());
  }
  if (variant == "disk-floor") {
    return std::make_unique<DiskFloor>(options.file());
  }
  check(variant == "dirty-list" || variant == "read-log", "no such variant");
  return std::make_unique<UndoModel>(options.file(), words, variant == "dirty-list");
}

}  // namespace bench
