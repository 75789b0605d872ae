// What the clients store; window.py is the model. Step n adds record n and removes record
// n - window_size, so the contents follow from n alone.
//
// `CLIENT write FILE` takes steps for ever, and acknowledges each. `CLIENT dump FILE` prints the
// step, then "CONTAINER KEY VALUE" for each record.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

inline constexpr long window_size = 64;

inline long key_of(long step) { return step * 7919 % 100003; }

inline std::string value_of(long step) {
  return std::to_string(step) + std::string(step * 37 % 200, static_cast<char>('a' + step % 26));
}

inline void require(bool condition, const char* what) {
  if (!condition) {
    std::perror(what);
    std::exit(1);
  }
}

inline void acknowledge(long step) {
  std::printf("%ld\n", step);
  std::fflush(stdout);
}

// A torn container may have a cycle, so a dump must not run for ever.
inline void begin_dump(long step) {
  const rlimit seconds = {2, 2};
  const rlimit no_core = {0, 0};
  require(setrlimit(RLIMIT_CPU, &seconds) == 0 && setrlimit(RLIMIT_CORE, &no_core) == 0, "limit");
  acknowledge(step);
}

inline void dump_record(const char* container, long key, std::string_view value) {
  static long records = 0;
  require(++records <= 16 * window_size, "too many records");
  std::printf("%s %ld %.*s\n", container, key, static_cast<int>(value.size()), value.data());
}

template <class T>
T& map_file(const char* path, void* at = nullptr) {
  const int fd = open(path, O_RDWR | O_CREAT, 0644);
  require(fd >= 0 && ftruncate(fd, sizeof(T)) == 0, path);
  const int flags = MAP_SHARED | (at != nullptr ? MAP_FIXED : 0);
  void* mapping = mmap(at, sizeof(T), PROT_READ | PROT_WRITE, flags, fd, 0);
  require(mapping != MAP_FAILED, "mmap");
  return *static_cast<T*>(mapping);
}

template <class T>
void commit(T& file) {
  require(msync(&file, sizeof file, MS_SYNC) == 0, "msync");
}

// The simplest container, for clients whose point lies elsewhere.
struct Table {
  struct Slot {
    long key;
    std::size_t length;
    std::array<char, 240> value;
  };

  long step;
  std::array<Slot, window_size> slots;

  // Takes the next step, but for the value's bytes.
  Slot& advance() {
    Slot& slot = slots[++step % window_size];
    slot.key = key_of(step);
    slot.length = value_of(step).size();
    return slot;
  }

  void dump() const {
    begin_dump(step);
    for (const Slot& slot : slots) {
      if (slot.length > 0) {
        dump_record("table", slot.key, {slot.value.data(), slot.length});
      }
    }
  }
};
