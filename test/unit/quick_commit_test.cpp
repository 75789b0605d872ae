// A few marks in the calling thread's ring go straight into a record. Each test here adds one thing
// that is not in the ring, and so must send the commit the long way.

#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <optional>
#include <thread>

#include "arch/mark.h"
#include "mapped_file.h"
#include "probes.h"
#include "worker.h"

namespace snapshot::test {
namespace {

using user::Tracking;

const std::uint64_t length = 32 * page_size();

class QuickCommit : public testing::Test {
 protected:
  void SetUp() override {
    engine::limits = {};
    open(Tracking::automatic);
  }
  void TearDown() override { on_system_call = nullptr; }

  void open(Tracking tracking) {
    user::settings = {.media = user::Media::pmem, .tracking = tracking, .observer = {}};
    file.emplace(length);
    store_and_commit();  // The first may go the long way.
  }

  char* store_in_ring() {
    char& byte = file->bytes()[page_size()];
    store(byte, static_cast<char>(byte + 1));
    return &byte;
  }

  // Without its store the ring would be empty, which is reason enough to go the long way.
  void store_and_commit() {
    EXPECT_EQ(snapshot_commit(store_in_ring(), 0), 0) << snapshot_last_error();
  }

  void expect_all_in_next_commit() {
    store_and_commit();
    EXPECT_TRUE(file->is_all_committed());
  }

  // The long way merges equal marks. The short one stores the bytes to the file once for each.
  static bool is_committed_from_ring(char* start, std::size_t size) {
    constexpr unsigned repeats = 100;
    for (unsigned done = 0; done < repeats; ++done) abi::mark(start, size);
    store_count = 0;
    return snapshot_commit(start, 0) == 0 && store_count >= repeats;
  }

  void write_unseen() {
    __snapshot_escape(file->bytes(), nullptr, nullptr);
    file->bytes()[0] = 'u';
  }

  void fail_to_commit(long call, int error) {
    on_system_call = [=](long number, const Arguments& arguments) {
      return number == call ? -error : real_call(number, arguments);
    };
    testing::internal::CaptureStderr();
    EXPECT_EQ(snapshot_commit(file->bytes(), 0), -1);
    EXPECT_EQ(errno, error);
    testing::internal::GetCapturedStderr();
    on_system_call = nullptr;
  }

  std::optional<MappedFile> file;
  Worker worker;
};

TEST_F(QuickCommit, is_taken_if_the_ring_has_everything) {
  EXPECT_TRUE(is_committed_from_ring(store_in_ring(), 1));
  EXPECT_TRUE(file->is_all_committed());
}

TEST_F(QuickCommit, is_taken_for_a_mark_of_any_small_length_and_across_pages) {
  for (std::size_t size = 1; size <= 3 * line_size; ++size) {
    for (char* start : {file->bytes(), file->bytes() + page_size() - (size / 2)}) {
      std::generate_n(start, size, [next = size]() mutable { return static_cast<char>(next++); });
      ASSERT_TRUE(is_committed_from_ring(start, size)) << size;
      ASSERT_TRUE(file->is_all_committed()) << size;
    }
  }
}

TEST_F(QuickCommit, is_not_taken_while_another_thread_has_marks) {
  worker.run([&] { store(file->bytes()[0], 'w'); });
  EXPECT_FALSE(is_committed_from_ring(store_in_ring(), 1));
}

TEST_F(QuickCommit, keeps_a_hole) {
  std::memset(file->bytes(), 'h', page_size());
  abi::mark(file->bytes(), page_size());
  store_and_commit();
  ASSERT_EQ(__snapshot_madvise(file->bytes(), page_size(), MADV_REMOVE), 0);
  expect_all_in_next_commit();
}

TEST_F(QuickCommit, keeps_the_store_of_another_thread) {
  worker.run([&] { store(file->bytes()[0], 'w'); });
  expect_all_in_next_commit();
}

TEST_F(QuickCommit, keeps_the_store_of_a_thread_that_has_ended) {
  std::jthread([&] { store(file->bytes()[0], 'w'); }).join();
  expect_all_in_next_commit();
}

TEST_F(QuickCommit, keeps_marks_that_a_full_ring_has_folded) {
  for (std::uint64_t word = 0; word < arch::MarkRing::size; ++word) {
    store(file->words()[word], word + 1);
  }
  expect_all_in_next_commit();
}

TEST_F(QuickCommit, keeps_an_atomic_write_that_has_no_mark_yet) {
  add_atomically(file->words()[0], [&] { worker.run([&] { expect_all_in_next_commit(); }); });
}

TEST_F(QuickCommit, keeps_a_write_through_a_pointer_that_escaped) {
  write_unseen();
  expect_all_in_next_commit();
}

TEST_F(QuickCommit, keeps_a_write_through_a_pointer_that_escaped_from_another_thread) {
  worker.run([&] { write_unseen(); });
  expect_all_in_next_commit();
}

TEST_F(QuickCommit, keeps_a_write_that_only_page_tracking_sees) {
  open(Tracking::pages);
  file->bytes()[0] = 'u';
  expect_all_in_next_commit();
}

TEST_F(QuickCommit, keeps_what_a_failed_commit_left) {
  std::memset(file->bytes(), 'f', length);
  abi::mark(file->bytes(), length);
  fail_to_commit(SYS_fallocate, ENOSPC);
  expect_all_in_next_commit();
}

TEST_F(QuickCommit, keeps_what_a_failed_scan_left) {
  write_unseen();
  fail_to_commit(SYS_mmap, ENOMEM);
  expect_all_in_next_commit();
}

TEST_F(QuickCommit, keeps_a_change_of_length) {
  ASSERT_EQ(__snapshot_ftruncate(file->fd(), length / 2), 0);
  store_and_commit();
  EXPECT_EQ(std::filesystem::file_size(file->path()), length / 2);
}

TEST_F(QuickCommit, keeps_stores_on_either_side_of_the_mapping) {
  for (const std::uint64_t offset : {3 * page_size(), std::uint64_t{0}, 2 * page_size()}) {
    store(file->bytes()[offset], 'p');
    ASSERT_EQ(__snapshot_munmap(file->bytes() + offset, page_size()), 0);
    store_and_commit();
    EXPECT_EQ(file->committed(file->bytes()[offset]), 'p');
  }
}

TEST_F(QuickCommit, keeps_a_store_to_a_page_that_can_no_longer_be_read) {
  store(file->bytes()[0], 'p');
  ASSERT_EQ(__snapshot_mprotect(file->bytes(), page_size(), PROT_NONE), 0);
  store_and_commit();
  EXPECT_EQ(file->committed(file->bytes()[0]), 'p');
}

TEST_F(QuickCommit, leaves_out_a_store_past_the_end_of_the_file) {
  const std::uint64_t end = length - 1;
  ASSERT_EQ(__snapshot_ftruncate(file->fd(), end), 0);
  store_and_commit();
  store(file->bytes()[end], 'p');
  store_and_commit();
  void* plain = mmap(nullptr, length, PROT_READ, MAP_SHARED, file->fd(), 0);
  ASSERT_NE(plain, MAP_FAILED);
  EXPECT_EQ(static_cast<const char*>(plain)[end], '\0');
  munmap(plain, length);
}

TEST_F(QuickCommit, leaves_out_that_a_mutex_is_held) {
  auto* mutex = reinterpret_cast<pthread_mutex_t*>(file->bytes());
  ASSERT_EQ(__snapshot_pthread_mutex_lock(mutex), 0);
  abi::mark(mutex, sizeof *mutex);
  store_and_commit();
  const pthread_mutex_t committed = file->committed(*mutex);
  EXPECT_TRUE(all_zero(bytes_of(committed)));
  ASSERT_EQ(__snapshot_pthread_mutex_unlock(mutex), 0);
}

}  // namespace
}  // namespace snapshot::test
