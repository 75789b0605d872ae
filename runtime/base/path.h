// A path in a buffer of the kernel's limit.
#pragma once

#include <array>
#include <cerrno>
#include <climits>
#include <cstddef>
#include <initializer_list>
#include <string_view>

#include "base/status.h"

namespace snapshot {

class Path {
 public:
  Path() { text_[0] = '\0'; }

  [[nodiscard]] const char* c_str() const { return text_.data(); }
  [[nodiscard]] std::string_view view() const { return {text_.data(), size_}; }
  [[nodiscard]] bool empty() const { return size_ == 0; }

  // What follows the last slash, and what precedes that.
  [[nodiscard]] const char* name() const { return c_str() + folder().size(); }
  [[nodiscard]] std::string_view folder() const { return {c_str(), view().rfind('/') + 1}; }

  // Joins the parts. The first may be a prefix of this path.
  Status assign(std::initializer_list<std::string_view> parts) {
    std::size_t size = 0;
    for (const std::string_view part : parts) size += part.size();
    if (size >= text_.size()) return Status::failed(ENAMETOOLONG, "form a path");
    size_ = 0;
    for (const std::string_view part : parts) {
      std::char_traits<char>::move(text_.data() + size_, part.data(), part.size());
      size_ += part.size();
    }
    text_[size_] = '\0';
    return Status::ok();
  }

 private:
  std::size_t size_ = 0;
  std::array<char, PATH_MAX> text_;
};

// A number in decimal, for a part of a path.
class Decimal {
 public:
  explicit Decimal(std::size_t number) {
    do {
      digits_[--first_] = static_cast<char>('0' + number % 10);
      number /= 10;
    } while (number != 0);
  }

  [[nodiscard]] std::string_view view() const {
    return {&digits_[first_], digits_.size() - first_};
  }

 private:
  std::array<char, 20> digits_{};
  std::size_t first_ = digits_.size();
};

}  // namespace snapshot
