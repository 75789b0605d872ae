// A file that is written with the processor's stores, and made durable with its fences.
#pragma once

#include <cstddef>
#include <cstdint>
#include <source_location>

#include "base/extent.h"
#include "base/status.h"
#include "os/file.h"
#include "os/probe.h"
#include "os/x86.h"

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

  [[nodiscard]] const std::byte* at(std::uint64_t offset) const { return target(offset); }

  // These are durable after this thread's next barrier, and change no other byte.
  void write(std::uint64_t offset, Bytes bytes) const {
    if (bytes.size() == word_size && offset % word_size == 0) [[likely]] {
      write_word(offset, load_word(bytes.data()));
    } else {
      write_any(offset, bytes);
    }
  }

  void write_word(std::uint64_t offset, std::uint64_t word) const {
    x86::stream_word(target(offset), word);
    probe::stored(target(offset), word_size, true);
  }

  // `offset` and the size are whole lines.
  void write_lines(std::uint64_t offset, Bytes bytes) const {
    for (std::size_t at = 0; at < bytes.size(); at += line_size) {
      x86::stream_line(target(offset + at), &bytes[at]);
    }
    probe::stored(target(offset), bytes.size(), true);
  }

  // Like write, but it may write back the neighbouring bytes of a word, which is faster. No other
  // thread may be writing those.
  void write_merging(std::uint64_t offset, Bytes bytes) const {
    if ((offset | bytes.size()) % word_size == 0) [[likely]] {
      write(offset, bytes);
    } else {
      merge_any(offset, bytes);
    }
  }

  // Costs nothing and survives a kill, but no barrier makes it durable.
  void write_hint(std::uint64_t offset, std::uint64_t word) const {
    *reinterpret_cast<volatile std::uint64_t*>(target(offset)) = word;
    probe::stored(target(offset), word_size, false);
  }

  Status barrier(std::source_location where = std::source_location::current()) const {
    probe::barrier(where);
    x86::fence();
    probe::fenced();
    return medium_ == Medium::disk ? file_.sync_data(where) : Status::ok();
  }

 private:
  [[nodiscard]] std::byte* target(std::uint64_t offset) const {
    return pointer_to(range_.start + offset);
  }

  void write_any(std::uint64_t offset, Bytes bytes) const;
  void merge_any(std::uint64_t offset, Bytes bytes) const;
  void write_words(std::uint64_t offset, Bytes bytes) const;

  const File& file_;
  Medium medium_;
  Extent range_;
};

}  // namespace snapshot::os
