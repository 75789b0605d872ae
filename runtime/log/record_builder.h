// Puts one record together in memory.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/checksum.h"
#include "base/extent.h"
#include "log/format.h"
#include "os/x86.h"

namespace snapshot::log {

class RecordBuilder {
 public:
  // What is left for entries.
  static constexpr std::size_t room =
      longest_record - sizeof(RecordHeader) - (most_samples * sizeof(Sample));

  // Leaves the buffer alone, so that only the pages that records reach take memory.
  RecordBuilder() {}  // NOLINT(modernize-use-equals-default)

  // Starts a record with an entry for the `target` of as many items as fit, and returns how many.
  template <class Item, class Copier>  // void(const Item&, std::byte* where its bytes go)
  [[gnu::always_inline]] std::size_t fill(std::span<const Item> items, Copier copy) {
    std::size_t size = sizeof(RecordHeader);
    std::size_t count = 0;
    for (; count < items.size(); ++count) {
      const Item item = items[count];
      const std::size_t end = size + entry_size(item.target.length);
      if (end > sizeof(RecordHeader) + room) break;
      const std::uint64_t target = Target::encode(item.target);
      std::memcpy(&buffer_[size], &target, sizeof target);
      if (item.target.length % word_size != 0) std::memset(&buffer_[end - word_size], 0, word_size);
      copy(item, &buffer_[size + word_size]);
      size = end;
    }
    size_ = size;
    samples_ = 0;
    return count;
  }

  // Samples come after all entries.
  void add_sample(Extent target, const std::byte* bytes) {
    std::uint64_t word = 0;
    os::x86::copy_unseen(&mutable_bytes_of(word)[target.start % word_size], bytes, target.length);
    append(Sample{Target::encode(target), word});
    ++samples_;
  }

  // Fills in the header's size, samples and checksum.
  Bytes finish(RecordHeader header, std::uint64_t salt) {
    header.size = static_cast<std::uint32_t>(size_);
    header.samples = samples_;
    std::memcpy(buffer_.data(), &header, sizeof header);
    const Bytes record = Bytes(buffer_).first(size_);
    header.checksum = checksum(record.subspan(sizeof header.checksum), salt);
    std::memcpy(buffer_.data(), &header.checksum, sizeof header.checksum);
    return record;
  }

  // The record and the rest of its last line, since whole lines are faster to write.
  [[nodiscard]] Bytes lines() const { return Bytes(buffer_).first(round_up(size_, line_size)); }

 private:
  template <class T>
  void append(const T& value) {
    std::memcpy(&buffer_[size_], &value, sizeof value);
    size_ += sizeof value;
  }

  std::size_t size_ = sizeof(RecordHeader);
  std::uint16_t samples_ = 0;
  alignas(line_size) std::array<std::byte, longest_record> buffer_;
};

// The most that records take whose entries take `size`.
constexpr std::uint64_t size_of_records(std::uint64_t size) {
  const std::uint64_t records = (size / (RecordBuilder::room - entry_size(page_size))) + 1;
  return size + (records * (longest_record - RecordBuilder::room));
}

inline RecordHeader seal_of(std::uint64_t sequence, std::uint64_t synced, std::uint64_t salt) {
  RecordHeader seal = {
      .sequence = sequence, .link = synced, .size = sizeof seal, .flags = RecordHeader::seal};
  seal.checksum = checksum(bytes_of(seal).subspan(sizeof seal.checksum), salt);
  return seal;
}

}  // namespace snapshot::log
