// A managed file of the test's own process, and stores as the pass makes them.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdint>
#include <string>

#include "base/extent.h"
#include "calls.h"
#include "engine/limits.h"
#include "scratch.h"
#include "user/settings.h"

namespace snapshot::test {

template <class T>
void store(T& place, T value) {
  place = value;
  abi::mark(&place, sizeof place);
}

template <class Between>  // void()
void add_atomically(std::uint64_t& place, Between before_mark) {
  const std::uintptr_t token = __snapshot_atomic_begin(&place, sizeof place);
  __atomic_fetch_add(&place, 1, __ATOMIC_SEQ_CST);
  before_mark();
  __snapshot_atomic_end(&place, sizeof place, token);
}

class MappedFile {
 public:
  explicit MappedFile(std::uint64_t length) : length_(length) {
    write_file(path(), std::string(length, '\0'));
    fd_ = __snapshot_open(path().c_str(), O_RDWR, 0);
    bytes_ = map({0, length});
  }
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() {
    EXPECT_EQ(__snapshot_munmap(bytes_, length_), 0);
    EXPECT_EQ(__snapshot_close(fd_), 0);
  }

  [[nodiscard]] std::filesystem::path path() const { return folder_ / "data"; }
  [[nodiscard]] int fd() const { return fd_; }
  [[nodiscard]] char* bytes() const { return bytes_; }
  [[nodiscard]] std::uint64_t* words() const { return reinterpret_cast<std::uint64_t*>(bytes_); }

  [[nodiscard]] char* map(Extent extent) const {
    void* address = __snapshot_mmap(nullptr, extent.length, PROT_READ | PROT_WRITE, MAP_SHARED, fd_,
                                    static_cast<off_t>(extent.start));
    if (snapshot_is_managed(address) == 0) throw std::runtime_error(snapshot_last_error());
    return static_cast<char*>(address);
  }

  void commit(unsigned flags = 0) const {
    EXPECT_EQ(snapshot_commit(bytes_, flags), 0) << snapshot_last_error();
  }

  // These read behind the runtime's back. A commit that is not relaxed is there when it returns.
  template <class T>
  [[nodiscard]] T committed(const T& place) const {
    T value{};
    const auto offset = reinterpret_cast<const char*>(&place) - bytes_;
    EXPECT_EQ(pread(fd_, &value, sizeof value, offset), sizeof value);
    return value;
  }
  [[nodiscard]] bool is_all_committed() const {
    return read_file(path()).starts_with(std::string_view(bytes_, length_));
  }

 private:
  Scratch folder_;
  std::uint64_t length_;
  int fd_ = -1;
  char* bytes_ = nullptr;
};

// Marks alone find the stores, so that no page scan makes up for one that is lost.
class EngineTest : public testing::TestWithParam<user::Media> {
 public:
  static auto both() { return testing::Values(user::Media::pmem, user::Media::file); }
  static std::string name(const testing::TestParamInfo<user::Media>& info) {
    return info.param == user::Media::pmem ? "pmem" : "file";
  }

 protected:
  void SetUp() override {
    user::settings = {.media = GetParam(), .tracking = user::Tracking::compiler, .observer = {}};
    engine::limits = {.first_log = 8 * kib, .longest_log = 64 * kib, .largest_buffered = 32 * kib};
    engine::limits.opens_lanes_at_once = true;
  }
};

}  // namespace snapshot::test
