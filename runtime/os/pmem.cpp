#include "os/pmem.h"

#include <libpmem.h>
#include <sys/mman.h>

#include <algorithm>

#include "os/memory.h"

namespace snapshot::os {
namespace {

// From here up, libpmem's wider stores outweigh its call.
constexpr std::size_t long_copy = 2 * kib;

// Cuts `bytes`, bound for `offset`, into a part of a word, whole words, and a part of a word.
template <class Part, class Whole>
void by_words(std::uint64_t offset, Bytes bytes, Part part, Whole whole) {
  const std::size_t head = std::min(bytes.size(), round_up(offset, word_size) - offset);
  const std::size_t tail = head + round_down(bytes.size() - head, word_size);
  if (head != 0) part(offset, bytes.first(head));
  if (tail != head) whole(offset + head, bytes.subspan(head, tail - head));
  if (tail != bytes.size()) part(offset + tail, bytes.subspan(tail));
}

}  // namespace

Medium medium_of(const File& file) {
  if (file.is_in_memory()) return Medium::memory;
  Extent probe = {0, page_size};
  if (!map(probe, PROT_READ, MAP_SHARED_VALIDATE | MAP_SYNC, file.fd(), 0).is_ok()) {
    return Medium::disk;
  }
  unmap(probe);
  return Medium::dax;
}

Pmem::~Pmem() { unmap(range_); }

Status Pmem::cover(std::uint64_t length) {
  if (length <= range_.length) return Status::ok();
  // With room to spare, so that a file that grows in small steps is seldom mapped anew.
  Extent range =
      quiet_range(round_up(std::max(length, range_.length + (range_.length / 2)), 2 * mib));
  const int flags = medium_ == Medium::dax ? MAP_SHARED_VALIDATE | MAP_SYNC : MAP_SHARED;
  TRY(map(range, PROT_READ | PROT_WRITE, flags, file_.fd(), 0));
  // A child that kept the mapping would keep the log's lock.
  const Status status = advise(range, MADV_DONTFORK);
  unmap(status.is_ok() ? std::exchange(range_, range) : range);
  return status;
}

void Pmem::write_any(std::uint64_t offset, Bytes bytes) const {
  by_words(
      offset, bytes,
      [&](std::uint64_t at, Bytes part) {
        x86::copy_unseen(target(at), part.data(), part.size());
        pmem_flush(target(at), part.size());
        probe::stored(target(at), part.size(), true);
      },
      [&](std::uint64_t at, Bytes words) { write_words(at, words); });
}

void Pmem::merge_any(std::uint64_t offset, Bytes bytes) const {
  by_words(
      offset, bytes,
      [&](std::uint64_t at, Bytes part) {
        const std::uint64_t start = round_down(at, word_size);
        std::uint64_t word = load_word(target(start));
        x86::copy_unseen(&mutable_bytes_of(word)[at - start], part.data(), part.size());
        write_word(start, word);
      },
      [&](std::uint64_t at, Bytes words) { write_words(at, words); });
}

void Pmem::write_words(std::uint64_t offset, Bytes bytes) const {
  std::byte* to = target(offset);
  if (bytes.size() >= long_copy) {
    pmem_memcpy(to, bytes.data(), bytes.size(), PMEM_F_MEM_NONTEMPORAL | PMEM_F_MEM_NODRAIN);
  } else {
    for (std::size_t at = 0; at < bytes.size();) {
      if ((offset + at) % line_size == 0 && bytes.size() - at >= line_size) {
        x86::stream_line(to + at, &bytes[at]);
        at += line_size;
      } else {
        x86::stream_word(to + at, load_word(&bytes[at]));
        at += word_size;
      }
    }
  }
  probe::stored(to, bytes.size(), true);
}

}  // namespace snapshot::os
