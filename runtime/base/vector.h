// A growable array of plain values, whose growth can fail.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include <type_traits>
#include <utility>

#include "base/extent.h"
#include "base/heap.h"
#include "base/status.h"

namespace snapshot {

template <class T>
class Vector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  constexpr Vector() = default;
  Vector(const Vector&) = delete;
  Vector& operator=(const Vector&) = delete;
  ~Vector() { release(); }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  T* data() { return items_; }
  T* begin() { return items_; }
  T* end() { return items_ + size_; }
  [[nodiscard]] const T* data() const { return items_; }
  [[nodiscard]] const T* begin() const { return items_; }
  [[nodiscard]] const T* end() const { return items_ + size_; }
  T& operator[](std::size_t index) { return items_[index]; }
  const T& operator[](std::size_t index) const { return items_[index]; }
  T& back() { return items_[size_ - 1]; }

  Status reserve(std::size_t count) { return count <= capacity_ ? Status::ok() : grow(count); }

  // Items that were never in use are zero; others keep what they held.
  Status resize(std::size_t count) {
    TRY(reserve(count));
    size_ = count;
    return Status::ok();
  }

  Status push(const T& item) {
    TRY(reserve(size_ + 1));
    push_reserved(item);
    return Status::ok();
  }

  Status append(std::span<const T> items) {
    TRY(reserve(size_ + items.size()));
    std::copy_n(items.data(), items.size(), end());  // g++ 12 compiles ranges::copy as a loop.
    size_ += items.size();
    return Status::ok();
  }

  // The new item has any value.
  T& add_reserved() { return items_[size_++]; }
  void push_reserved(const T& item) { add_reserved() = item; }

  void insert_reserved(std::size_t index, T item) {
    std::memmove(items_ + index + 1, items_ + index, (size_++ - index) * sizeof(T));
    items_[index] = item;
  }

  Status insert(std::size_t index, T item) {
    TRY(reserve(size_ + 1));
    insert_reserved(index, item);
    return Status::ok();
  }

  void erase(std::size_t index, std::size_t count = 1) {
    size_ -= count;
    std::memmove(items_ + index, items_ + index + count, (size_ - index) * sizeof(T));
  }

  void pop() { --size_; }
  void shrink(std::size_t count) { size_ = count; }

  // Keeps the memory, unless one unusual use made it large.
  void clear() {
    size_ = 0;
    if (capacity_ * sizeof(T) > most_kept) [[unlikely]]
      release();
  }

  void release() {
    if (items_ != nullptr) deallocate(items_, capacity_ * sizeof(T));
    items_ = nullptr;
    size_ = capacity_ = 0;
  }

  void swap(Vector& other) noexcept {
    std::swap(items_, other.items_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

 private:
  static constexpr std::size_t most_kept = 2 * mib;

  [[gnu::noinline]] Status grow(std::size_t count) {
    count = std::max({count, 2 * capacity_, block_size / sizeof(T)});
    void* memory = reallocate(items_, capacity_ * sizeof(T), count * sizeof(T));
    if (memory == nullptr) return out_of_memory;
    items_ = static_cast<T*>(memory);
    capacity_ = count;
    return Status::ok();
  }

  T* items_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace snapshot
