// Threads that race for real. These also run under ThreadSanitizer.

#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <csignal>
#include <functional>
#include <thread>
#include <vector>

#include "mapped_file.h"
#include "probes.h"
#include "region/registry.h"

namespace snapshot::test {
namespace {

using user::Tracking;

constexpr unsigned thread_count = 4;

// Runs job(0), job(1) and so on side by side.
void in_parallel(unsigned count, const std::function<void(unsigned)>& job) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (unsigned index = 0; index < count; ++index) threads.emplace_back(job, index);
}

// Repeats `background` for as long as `job` takes.
void meanwhile(const std::function<void()>& background, const std::function<void()>& job) {
  const std::jthread thread([&](const std::stop_token& token) {
    do {
      background();
      std::this_thread::yield();
    } while (!token.stop_requested());
  });
  job();
}

// The threads' words alternate, so they share every line. Each goes round its own several times.
void race_stores_with_commits(Tracking tracking) {
  constexpr std::uint64_t places = 1500;
  constexpr std::uint64_t stores = 10 * places;
  user::settings.tracking = tracking;
  const MappedFile file(places * thread_count * word_size);
  const auto word = [&](unsigned thread, std::uint64_t count) -> std::uint64_t& {
    return file.words()[(count % places * thread_count) + thread];
  };
  std::array<std::atomic<std::uint64_t>, thread_count> done{};

  const auto commit_and_check = [&] {
    std::array<std::uint64_t, thread_count> before{};
    std::ranges::copy(done, before.begin());
    file.commit();
    for (unsigned thread = 0; thread < thread_count; ++thread) {
      ASSERT_GE(file.committed(word(thread, before[thread])), before[thread]);
    }
  };
  meanwhile(commit_and_check, [&] {
    in_parallel(thread_count, [&](unsigned thread) {
      for (std::uint64_t count = 1; count <= stores; ++count) {
        word(thread, count) = count;
        if (tracking != Tracking::pages) abi::mark(&word(thread, count), word_size);
        done[thread].store(count, std::memory_order_release);
        if (count % 700 == 0) std::this_thread::yield();
      }
    });
  });
  file.commit();
  EXPECT_TRUE(file.is_all_committed());
}

class Threads : public EngineTest {
 protected:
  void TearDown() override { on_system_call = nullptr; }
};
INSTANTIATE_TEST_SUITE_P(, Threads, EngineTest::both(), EngineTest::name);

TEST_P(Threads, racing_marked_store_is_in_this_commit_or_the_next) {
  race_stores_with_commits(Tracking::compiler);
}

TEST_P(Threads, racing_store_is_found_by_page_tracking) {
  race_stores_with_commits(Tracking::pages);
}

TEST_P(Threads, racing_marked_store_is_not_reported_as_missed) {
  testing::internal::CaptureStderr();
  race_stores_with_commits(Tracking::verify);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST_P(Threads, commit_holds_every_atomic_write_that_its_thread_has_seen) {
  const MappedFile file(block_size);
  std::uint64_t& counter = file.words()[0];
  const auto commit_and_check = [&] {
    const std::uint64_t seen = __atomic_load_n(&counter, __ATOMIC_SEQ_CST);
    file.commit();
    ASSERT_GE(file.committed(counter), seen);
  };
  meanwhile(commit_and_check, [&] {
    in_parallel(thread_count, [&](unsigned /*thread*/) {
      for (int count = 0; count < 100; ++count) add_atomically(counter, std::this_thread::yield);
    });
  });
  file.commit();
  EXPECT_EQ(file.committed(counter), 100 * thread_count);
}

void commit_neighbouring_bytes(const MappedFile& file) {
  in_parallel(thread_count, [&](unsigned thread) {
    char& own = file.bytes()[thread];
    for (int count = 1; count <= 1000; ++count) {
      ASSERT_EQ(file.committed(own), static_cast<char>(count - 1)) << "a neighbour reverted it";
      store(own, static_cast<char>(count));
      file.commit(SNAPSHOT_THREAD);
      ASSERT_EQ(file.committed(own), static_cast<char>(count));
    }
  });
}

TEST_P(Threads, thread_commits_to_one_word_keep_to_their_own_bytes) {
  const MappedFile file(block_size);
  char& uncommitted = file.bytes()[thread_count];
  store(uncommitted, 'x');
  commit_neighbouring_bytes(file);
  EXPECT_EQ(file.committed(uncommitted), '\0');
}

TEST_P(Threads, thread_commits_mix_with_whole_ones) {
  const MappedFile file(block_size);
  char& neighbour = file.bytes()[thread_count];
  const auto commit_neighbour = [&] {
    store(neighbour, static_cast<char>(neighbour + 1));
    file.commit(neighbour % 2 == 0 ? 0 : SNAPSHOT_RELAXED);
  };
  meanwhile(commit_neighbour, [&] { commit_neighbouring_bytes(file); });
  file.commit();
  EXPECT_TRUE(file.is_all_committed());
}

TEST_P(Threads, more_threads_than_the_log_has_lanes_commit_on_their_own) {
  constexpr unsigned count = log::lanes::most_lanes + 6;
  const MappedFile file(block_size);
  pthread_barrier_t all_alive;
  pthread_barrier_init(&all_alive, nullptr, count);
  in_parallel(count, [&](unsigned thread) {
    for (const char value : {'a', 'b', 'c'}) {
      store(file.bytes()[thread], value);
      file.commit(SNAPSHOT_THREAD);
      pthread_barrier_wait(&all_alive);
    }
  });
  EXPECT_TRUE(file.is_all_committed());
}

TEST_P(Threads, stores_of_threads_that_have_ended_are_committed) {
  constexpr unsigned waves = 30;
  const MappedFile file(waves * thread_count * word_size);
  meanwhile([&] { file.commit(); },
            [&] {
              for (std::uint64_t wave = 0; wave < waves; ++wave) {
                in_parallel(thread_count, [&](unsigned thread) {
                  store(file.words()[(wave * thread_count) + thread], wave + 1);
                });
              }
            });
  file.commit();
  EXPECT_TRUE(file.is_all_committed());
}

TEST_P(Threads, stores_and_commits_go_on_while_the_mappings_and_the_length_change) {
  const MappedFile file(page_size());
  const auto change_the_rest = [&] {
    ASSERT_EQ(__snapshot_ftruncate(file.fd(), 4 * page_size()), 0);
    char* part = file.map({page_size(), page_size()});
    store(part[0], 'x');
    part = static_cast<char*>(
        __snapshot_mremap(part, page_size(), 3 * page_size(), MREMAP_MAYMOVE, nullptr));
    ASSERT_NE(part, MAP_FAILED);
    EXPECT_EQ(part[0], 'x');
    store(part[2 * page_size()], 'y');
    ASSERT_EQ(__snapshot_munmap(part, 3 * page_size()), 0);
    file.commit();
    EXPECT_EQ(file.committed(file.bytes()[3 * page_size()]), 'y');
    ASSERT_EQ(__snapshot_ftruncate(file.fd(), page_size()), 0);
  };
  meanwhile(change_the_rest, [&] { commit_neighbouring_bytes(file); });
}

TEST_P(Threads, commits_go_on_while_the_file_is_renamed) {
  const MappedFile file(block_size);
  const std::string name = file.path();
  const std::string other = name + ".moved";
  const auto there_and_back = [&] {
    ASSERT_EQ(__snapshot_rename(name.c_str(), other.c_str()), 0);
    ASSERT_EQ(__snapshot_rename(other.c_str(), name.c_str()), 0);
  };
  meanwhile(there_and_back, [&] { commit_neighbouring_bytes(file); });
}

TEST_P(Threads, files_begin_and_end_side_by_side) {
  in_parallel(thread_count, [&](unsigned thread) {
    for (std::uint64_t round = 1; round <= 10; ++round) {
      const MappedFile file(block_size);
      store(file.words()[thread], round);
      file.commit(round % 2 == 0 ? 0 : SNAPSHOT_THREAD);
      EXPECT_TRUE(file.is_all_committed());
    }
  });
}

TEST_P(Threads, mutex_in_the_file_is_never_committed_as_held) {
  const MappedFile file(block_size);
  auto* mutex = reinterpret_cast<pthread_mutex_t*>(file.bytes());
  const auto commit_and_check = [&] {
    abi::mark(mutex, sizeof *mutex);  // As a copy of the struct round it would.
    file.commit();
    const pthread_mutex_t committed = file.committed(*mutex);
    ASSERT_TRUE(all_zero(bytes_of(committed)));
  };
  meanwhile(commit_and_check, [&] {
    in_parallel(thread_count, [&](unsigned /*thread*/) {
      for (int count = 0; count < 50; ++count) {
        ASSERT_EQ(__snapshot_pthread_mutex_lock(mutex), 0);
        std::this_thread::yield();
        ASSERT_EQ(__snapshot_pthread_mutex_unlock(mutex), 0);
      }
    });
  });
}

TEST_P(Threads, handlers_store_in_the_middle_of_other_threads_commits) {
  const MappedFile file(16 * block_size);
  static std::uint64_t* words;
  static std::atomic<std::uint64_t> count;
  words = file.words() + 1;
  count = 0;
  std::signal(SIGUSR1, [](int /*signal*/) { store(words[count++], std::uint64_t{1}); });
  // ThreadSanitizer would put off a signal from elsewhere until a time when it may be blocked.
  on_system_call = [](long number, const Arguments& arguments) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    if (sigismember(&blocked, SIGUSR1) == 0 && count < 1000) raise(SIGUSR1);
    return real_call(number, arguments);
  };
  in_parallel(thread_count, [&](unsigned thread) {
    for (char value = 1; value <= 100; ++value) {
      ASSERT_EQ(__snapshot_pwrite(file.fd(), &value, 1, thread), 1);
      file.commit(SNAPSHOT_THREAD);
    }
  });
  on_system_call = nullptr;
  file.commit();
  EXPECT_GT(count, 0);
  EXPECT_TRUE(file.is_all_committed());
}

TEST(GroupCommit, threads_that_wait_together_share_a_flush) {
  user::settings = {.media = user::Media::file, .observer = {}};
  const MappedFile file(block_size);
  const region::Seat& seat = *region::Seat::of(track::address_map::find(address_of(file.bytes())));
  std::atomic<unsigned> flushes = 0;
  on_system_call = [&](long number, const Arguments& arguments) {
    if (number == SYS_fdatasync && ++flushes == 1) {
      while (seat.waiters != thread_count) std::this_thread::yield();
    }
    return real_call(number, arguments);
  };
  in_parallel(thread_count, [&](unsigned thread) {
    while (thread != 0 && flushes == 0) std::this_thread::yield();
    store(file.bytes()[thread], 'x');
    file.commit();
    EXPECT_EQ(file.committed(file.bytes()[thread]), 'x');
  });
  on_system_call = nullptr;
  EXPECT_EQ(flushes, 2);  // The first thread's, and one for all who came during it.
}

}  // namespace
}  // namespace snapshot::test
