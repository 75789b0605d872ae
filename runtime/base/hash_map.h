// A map from integers to plain values. The entries lie side by side, so that walking and clearing
// it take time in proportion to what it holds now, whatever it once held.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "base/status.h"
#include "base/vector.h"

namespace snapshot {

template <class Value>
class HashMap {
 public:
  struct Entry {
    std::uint64_t key;
    Value value;
    std::uint32_t next;  // The next entry of its bucket, counted from 1.
  };

  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  [[nodiscard]] bool empty() const { return entries_.empty(); }
  [[nodiscard]] const Entry* begin() const { return entries_.begin(); }
  [[nodiscard]] const Entry* end() const { return entries_.end(); }

  // A zero value if there is none.
  [[nodiscard]] Value get(std::uint64_t key) const {
    const std::uint32_t at = position_of(key);
    return at == 0 ? Value{} : entries_[at - 1].value;
  }

  Value* find(std::uint64_t key) {
    const std::uint32_t at = position_of(key);
    return at == 0 ? nullptr : &entries_[at - 1].value;
  }

  Status reserve(std::size_t count) {
    while (limit_ < count) TRY(grow());
    return Status::ok();
  }

  // Adds a zero value if there is none. Null if memory ran out.
  Value* find_or_add(std::uint64_t key) {
    if (Value* value = find(key)) return value;
    if (!reserve(size() + 1).is_ok()) [[unlikely]]
      return nullptr;
    std::uint32_t& bucket = buckets_[bucket_of(key)];
    entries_.push_reserved({key, Value{}, bucket});
    bucket = static_cast<std::uint32_t>(size());
    return &entries_.back().value;
  }

  // The key must be there.
  void erase(std::uint64_t key) {
    std::uint32_t& link = link_to(key);
    const std::uint32_t hole = link;
    link = entries_[hole - 1].next;
    if (hole != size()) {
      link_to(entries_.back().key) = hole;
      entries_[hole - 1] = entries_.back();
    }
    entries_.pop();
  }

  void clear() {
    if (limit_ > most_kept) [[unlikely]] {
      entries_.release();
      buckets_.release();
      limit_ = 0;
    }
    for (; !empty(); entries_.pop()) buckets_[bucket_of(entries_.back().key)] = 0;
  }

  void swap(HashMap& other) noexcept {
    entries_.swap(other.entries_);
    buckets_.swap(other.buckets_);
    std::swap(limit_, other.limit_);
    std::swap(shift_, other.shift_);
  }

 private:
  static constexpr std::size_t first_limit = 512;
  static constexpr std::size_t most_kept = std::size_t{1} << 16;
  static constexpr std::size_t most_entries = std::size_t{1} << 31;

  [[nodiscard]] std::size_t bucket_of(std::uint64_t key) const {
    return (key * 0x9e3779b97f4a7c15) >> shift_;
  }

  [[nodiscard]] std::uint32_t position_of(std::uint64_t key) const {
    std::uint32_t at = empty() ? 0 : buckets_[bucket_of(key)];
    while (at != 0 && entries_[at - 1].key != key) at = entries_[at - 1].next;
    return at;
  }

  std::uint32_t& link_to(std::uint64_t key) {
    std::uint32_t* link = &buckets_[bucket_of(key)];
    while (entries_[*link - 1].key != key) link = &entries_[*link - 1].next;
    return *link;
  }

  [[gnu::noinline]] Status grow() {
    if (limit_ == most_entries) return out_of_memory;
    const std::size_t limit = std::max(first_limit, 2 * limit_);
    Vector<std::uint32_t> buckets;
    TRY(buckets.resize(2 * limit));
    TRY(entries_.reserve(limit));
    buckets_.swap(buckets);
    limit_ = limit;
    shift_ = std::countl_zero(limit);
    for (std::uint32_t at = 0; at < size(); ++at) {
      entries_[at].next = std::exchange(buckets_[bucket_of(entries_[at].key)], at + 1);
    }
    return Status::ok();
  }

  Vector<Entry> entries_;
  Vector<std::uint32_t> buckets_;  // Twice limit_ of them.
  std::size_t limit_ = 0;
  int shift_ = 0;
};

}  // namespace snapshot
