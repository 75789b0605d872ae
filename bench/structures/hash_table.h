// A hash table whose buckets are vectors, with a commit after each change.
#pragma once

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "structures/heap.h"

namespace bench {

class HashTable {
 public:
  explicit HashTable(const Options& options)
      : heap_(options), root_(heap_.root<Root>()), buckets_(&heap_[root_.buckets]) {}

  static std::size_t file_bytes(std::size_t keys) { return keys * 52 + mebibyte; }

  // Fills an empty table with the keys from 0, each with itself as its value.
  void load(std::uint64_t keys) {
    heap_.begin();
    heap_.will_change(root_);
    root_.count = keys / first_capacity + 1;
    root_.buckets = heap_.make<Bucket>(root_.count);
    buckets_ = &heap_[root_.buckets];
    std::fill_n(buckets_, root_.count, Bucket{});
    std::vector<std::vector<Entry>> sorted(root_.count);
    for (std::uint64_t key = 0; key < keys; ++key) {
      sorted[&bucket_of(key) - buckets_].push_back({key, key});
    }
    for (std::size_t n = 0; n < sorted.size(); ++n) {
      const auto size = static_cast<std::uint32_t>(sorted[n].size());
      const std::uint32_t capacity = std::max(first_capacity, std::bit_ceil(size));
      heap_.will_change(buckets_[n]);
      buckets_[n] = {heap_.make<Entry>(capacity), size, capacity};
      std::ranges::copy(sorted[n], &heap_[buckets_[n].entries]);
      if (n % buckets_a_load_commit == 0) {
        heap_.commit();
        heap_.begin();
      }
    }
    heap_.commit();
  }

  // get, update and erase need the key to be there, and insert needs it not to be.
  [[nodiscard]] std::uint64_t get(std::uint64_t key) const {
    return find(bucket_of(key), key).value;
  }

  void update(std::uint64_t key, std::uint64_t value) {
    Entry& entry = find(bucket_of(key), key);
    heap_.begin();
    heap_.will_change(entry.value);
    entry.value = value;
    heap_.commit();
  }

  void insert(std::uint64_t key, std::uint64_t value) {
    Bucket& bucket = bucket_of(key);
    heap_.begin();
    heap_.will_change(bucket);
    if (bucket.size == bucket.capacity) {
      const Ref<Entry> larger = heap_.make<Entry>(bucket.capacity *= 2);
      std::copy_n(&heap_[bucket.entries], bucket.size, &heap_[larger]);
      heap_.destroy(std::exchange(bucket.entries, larger), bucket.size);
    }
    Entry& entry = (&heap_[bucket.entries])[bucket.size++];
    entry = {key, value};
    heap_.filled_unused(entry);
    heap_.commit();
  }

  void erase(std::uint64_t key) {
    Bucket& bucket = bucket_of(key);
    Entry& entry = find(bucket, key);
    const Entry& last = (&heap_[bucket.entries])[bucket.size - 1];
    heap_.begin();
    if (&entry != &last) {
      heap_.will_change(entry);
      entry = last;
    }
    heap_.will_change(bucket.size);
    --bucket.size;
    heap_.commit();
  }

  [[nodiscard]] std::uint64_t size() const {
    std::uint64_t total = 0;
    std::for_each_n(buckets_, root_.count, [&](const Bucket& bucket) { total += bucket.size; });
    return total;
  }

 private:
  static constexpr std::uint32_t first_capacity = 4;
  static constexpr std::size_t buckets_a_load_commit = 1024;

  struct Entry {
    std::uint64_t key;
    std::uint64_t value;
  };
  struct Bucket {
    Ref<Entry> entries;
    std::uint32_t size;
    std::uint32_t capacity;
  };
  struct Root {
    Ref<Bucket> buckets;
    std::uint64_t count;
  };

  [[nodiscard]] Bucket& bucket_of(std::uint64_t key) const {
    return buckets_[scale(scramble(key), root_.count)];
  }

  [[nodiscard]] Entry& find(const Bucket& bucket, std::uint64_t key) const {
    Entry* first = &heap_[bucket.entries];
    Entry* found = std::ranges::find(first, first + bucket.size, key, &Entry::key);
    check(found != first + bucket.size, "a key is missing from the hash table");
    return *found;
  }

  Heap heap_;
  Root& root_;
  Bucket* buckets_;
};

}  // namespace bench
