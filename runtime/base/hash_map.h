// A map from integers to plain values. The entries lie side by side, so that walking
// it takes time in proportion to what it holds now, whatever it once held.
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
  struct Chain {
    std::uint32_t bucket;
    std::uint32_t next;  // The bucket's next entry, counted from 1.
  };

  struct Entry {
    std::uint64_t key;
    Value value;
    Chain chain;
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

  // A search of a large map waits for memory twice. These start each wait early, if they are called
  // in this order and some time apart. The map must not be empty.
  void prefetch_bucket(std::uint64_t key) const { __builtin_prefetch(&buckets_[bucket_of(key)]); }
  void prefetch_entry(std::uint64_t key) const {
    const Entry* entry = entries_.data() + buckets_[bucket_of(key)];
    __builtin_prefetch(&entry->key);
    __builtin_prefetch(&entry->chain);
  }

  Status reserve(std::size_t count) {
    while (limit_ < count) TRY(grow());
    return Status::ok();
  }

  // Adds a zero value if there is none. Null if memory ran out.
  [[gnu::always_inline]] Value* find_or_add(std::uint64_t key) {
    if (size() == limit_) [[unlikely]] {
      if (Value* value = find(key)) return value;
      if (!grow().is_ok()) return nullptr;
    }
    const std::uint32_t bucket = bucket_of(key);
    const std::uint32_t first = first_of(bucket);
    if (const std::uint32_t at = search(first, key); at != 0) return &entries_[at - 1].value;
    buckets_[bucket] = static_cast<std::uint32_t>(size());
    // In place: a copy from the stack would wait until all earlier stores were in the cache.
    Entry& entry = entries_.add_reserved();
    entry.key = key;
    entry.value = {};
    entry.chain = {bucket, first};
    return &entry.value;
  }

  void clear() {
    if (limit_ > most_kept) [[unlikely]] {
      entries_.release();
      buckets_.release();
      limit_ = 0;
    }
    entries_.shrink(0);
  }

  void swap(HashMap& other) noexcept {
    entries_.swap(other.entries_);
    buckets_.swap(other.buckets_);
    std::swap(limit_, other.limit_);
    std::swap(shift_, other.shift_);
  }

 private:
  static constexpr std::size_t first_limit = 256;
  static constexpr std::size_t most_kept = std::size_t{1} << 16;
  static constexpr std::size_t most_entries = std::size_t{1} << 30;

  [[nodiscard]] std::uint32_t bucket_of(std::uint64_t key) const {
    return static_cast<std::uint32_t>((key * 0x9e3779b97f4a7c15) >> shift_);
  }

  // Buckets are never cleared. One is empty unless it leads to an entry that is its own.
  [[nodiscard]] std::uint32_t first_of(std::uint32_t bucket) const {
    const std::uint32_t index = buckets_[bucket];
    // One test and not two, either of which alone would be hard to predict.
    const auto is_stale = static_cast<std::uint32_t>(index >= size());
    return ((entries_[index].chain.bucket ^ bucket) | is_stale) == 0 ? index + 1 : 0;
  }

  [[nodiscard]] std::uint32_t search(std::uint32_t at, std::uint64_t key) const {
    while (at != 0 && entries_[at - 1].key != key) at = entries_[at - 1].chain.next;
    return at;
  }

  [[nodiscard]] std::uint32_t position_of(std::uint64_t key) const {
    return empty() ? 0 : search(first_of(bucket_of(key)), key);
  }

  [[gnu::noinline]] Status grow() {
    if (limit_ == most_entries) return out_of_memory;
    const std::size_t limit = std::max(first_limit, 2 * limit_);
    Vector<std::uint32_t> buckets;
    TRY(buckets.resize(4 * limit));
    TRY(entries_.reserve(limit));
    buckets_.swap(buckets);
    limit_ = limit;
    shift_ = std::countl_zero(limit) - 1;
    for (std::uint32_t at = 0; at < size(); ++at) {
      const std::uint32_t bucket = bucket_of(entries_[at].key);
      const std::uint32_t first = at == 0 ? 0 : first_of(bucket);
      entries_[at].chain = {bucket, first};
      buckets_[bucket] = at;
    }
    return Status::ok();
  }

  Vector<Entry> entries_;
  Vector<std::uint32_t> buckets_;  // Four times limit_ of them: each the index of its first entry.
  std::size_t limit_ = 0;
  int shift_ = 0;
};

}  // namespace snapshot
