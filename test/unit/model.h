// What a file must hold, as arrays of bytes. It has no pointers, so processes can share it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "script.h"

namespace snapshot::test {

struct Image {
  std::uint64_t length = 0;
  std::array<char, longest_file> bytes{};  // Zeros past the length.

  [[nodiscard]] std::string_view view() const { return {bytes.data(), length}; }
};

// Who made a store. The threads that have ended count as one.
enum Writer : std::uint8_t { main_thread = 1, worker_thread = 2, ended_thread = 4 };

class Model {
 public:
  [[nodiscard]] const Image& working() const { return working_; }

  void write(std::uint64_t at, std::string_view bytes, Writer writer) {
    working_.length = std::max(working_.length, at + bytes.size());
    std::ranges::copy(bytes, &working_.bytes[at]);
    for (std::uint64_t index = at; index < at + bytes.size(); ++index) writers_[index] |= writer;
    pending_ |= writer;
  }

  void resize(std::uint64_t length) {
    zero(Extent::between(length, working_.length));
    working_.length = length;
  }

  void zero(Extent extent) {
    std::fill_n(working_.bytes.begin() + extent.start, extent.length, 0);
    has_reshaped_ = true;
  }

  // The promises do not say which thread a change of length or a hole belongs to.
  [[nodiscard]] bool defines_commit_by(Writer writer) const {
    const bool has_reshaped = has_reshaped_ || working_.length != committed_.length;
    return !has_reshaped || (writer == main_thread && (pending_ & ~main_thread) == 0);
  }

  // A commit that was begun may survive a crash, until a later one ends. `writer` is 0 for a commit
  // of all.
  void begin_commit(unsigned writer = 0) {
    const bool is_whole = writer == 0 || has_reshaped_ || working_.length != committed_.length;
    Image& image = attempts_.at(attempt_count_++);
    image = is_whole ? working_ : committed_;
    for (std::uint64_t at = 0; !is_whole && at < working_.length; ++at) {
      if ((writers_[at] & writer) != 0) image.bytes[at] = working_.bytes[at];
    }
    committing_ = is_whole ? UINT8_MAX : writer;
  }

  void end_commit() {
    committed_ = attempts_.at(attempt_count_ - 1);
    forget(committing_);
  }

  // For one that was refused before it did anything.
  void cancel_commit() { --attempt_count_; }

  // For what a crash or a rollback has left. False if that is no commit that it may be.
  [[nodiscard]] bool return_to(std::string_view found) {
    for (const Image& image : std::span(attempts_).first(attempt_count_)) {
      if (found == image.view()) committed_ = image;
    }
    if (found != committed_.view()) return false;
    working_ = committed_;
    forget(UINT8_MAX);
    return true;
  }

  [[nodiscard]] const Image& committed() const { return committed_; }

 private:
  void forget(std::uint8_t writers) {
    if ((pending_ & ~writers) == 0) {
      writers_ = {};
    } else {
      for (std::uint8_t& byte : writers_) byte &= ~writers;
    }
    pending_ &= ~writers;
    has_reshaped_ = false;
    attempt_count_ = 0;
  }

  Image working_;
  Image committed_;
  std::array<Image, 4> attempts_;
  std::size_t attempt_count_ = 0;
  std::array<std::uint8_t, longest_file> writers_{};
  std::uint8_t pending_ = 0;
  std::uint8_t committing_ = 0;
  bool has_reshaped_ = false;
};

}  // namespace snapshot::test
