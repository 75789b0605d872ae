// A file that is written with the processor's stores, and made durable with its fences.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <source_location>

#include "arch/arch.h"
#include "base/extent.h"
#include "base/status.h"
#include "os/file.h"
#include "os/probe.h"

namespace snapshot::os {

enum class Medium : std::uint8_t {
  dax,     // Persistent memory, mapped directly.
  memory,  // tmpfs, which is treated as if it were that.
  disk,    // Anything behind the page cache, where a fence is no barrier.
};

// `file` must be open for reading and writing.
Medium medium_of(const File& file);

class Pmem {
 public:
  Pmem(const File& file, Medium medium) : file_(file), medium_(medium) {}
  Pmem(const Pmem&) = delete;
  Pmem& operator=(const Pmem&) = delete;
  ~Pmem();

  // Makes the first `length` bytes reachable. The mapping may move.
  Status cover(std::uint64_t length);
  // Forgets the mapping, in a fork child, which does not have it.
  void abandon() { range_ = {}; }

  [[nodiscard]] Medium medium() const { return medium_; }
  [[nodiscard]] const std::byte* at(std::uint64_t offset) const { return target(offset); }

  // These are durable after this thread's next barrier, and change no other byte.
  [[gnu::always_inline]] void write(std::uint64_t offset, Bytes bytes) const {
    if ((offset % line_size) + bytes.size() <= line_size) [[likely]] {
      write_in_line(offset, bytes);
    } else {
      write_any(offset, bytes);
    }
  }

  void write_word(std::uint64_t offset, std::uint64_t word) const {
    write_in_line(offset, bytes_of(word));
  }

  // `offset` and the size are whole lines.
  void write_lines(std::uint64_t offset, Bytes bytes) const {
    for (std::size_t at = 0; at < bytes.size(); at += line_size) {
      arch::stream_line(target(offset + at), &bytes[at]);
      if constexpr (!arch::streams_past_cache) write_back_(target(offset + at));
    }
    probe::stored(target(offset), bytes.size(), true);
  }

  // These bytes, all in one page, survive a kill. They survive a power cut only after a flush of
  // their lines, by any thread, and then that thread's barrier.
  [[gnu::always_inline]] void store(std::uint64_t offset, Bytes bytes) const {
    arch::copy_unseen(target(offset), bytes.data(), bytes.size());
    probe::stored(target(offset), bytes.size(), false);
  }

  // The same, for a word that recovery can do without. It needs no ordering: a kill keeps exactly
  // the stores that came before it in the program, and a power cut keeps no order on any processor.
  void write_hint(std::uint64_t offset, std::uint64_t word) const {
    *reinterpret_cast<volatile std::uint64_t*>(target(offset)) = word;
    probe::stored(target(offset), word_size, false);
  }

  // A word that is only for other processes to see, and means nothing after a crash.
  [[nodiscard]] std::atomic_ref<std::uint64_t> shared_word(std::uint64_t offset) const {
    return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(target(offset)));
  }

  // If another thread has stored to the line, call arch::order_write_backs first.
  void flush(std::uint64_t offset) const {
    const std::byte* line = target(round_down(offset, line_size));
    write_back_(line);
    probe::stored(line, line_size, true);
  }

  Status barrier(std::source_location where = std::source_location::current()) const {
    probe::barrier(where);
    arch::fence();
    probe::fenced();
    return medium_ == Medium::disk ? file_.sync_data(where) : Status::ok();
  }

 private:
  [[nodiscard]] std::byte* target(std::uint64_t offset) const {
    return pointer_to(range_.start + offset);
  }

  // The commit has just read the line, and may well again, so it is best left in the cache.
  [[gnu::always_inline]] void write_in_line(std::uint64_t offset, Bytes bytes) const {
    std::byte* to = target(offset);
    arch::copy_unseen(to, bytes.data(), bytes.size());
    write_back_(to);
    probe::stored(to, bytes.size(), true);
  }

  void write_any(std::uint64_t offset, Bytes bytes) const;

  const File& file_;
  Medium medium_;
  arch::WriteBack write_back_;
  Extent range_;
};

}  // namespace snapshot::os
