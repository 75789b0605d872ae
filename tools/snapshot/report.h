// What the command says, and how it ends.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/status.h"

namespace snapshot::command {

inline constexpr int success = 0;
inline constexpr int finding = 1;
inline constexpr int wrong_use = 2;

// Ends a verb, or its work on one file.
class Failure : public std::runtime_error {
 public:
  Failure(int status, const std::string& message) : runtime_error(message), status_(status) {}

  [[nodiscard]] int status() const { return status_; }

 private:
  int status_;
};

// One line on standard output, for a result.
void print(std::string_view line);
// One line on standard error, after "snapshot: ".
void say(std::string_view message);

std::string in_words(Status status, const char* log_path = "");

// Throws a Failure that names `file`, unless `status` is ok.
void require(Status status, const std::string& file, const char* log_path = "");
// For a call that returns -1 and sets errno. Returns its result.
int require_call(long result, const std::string& action);

// As in "1 commit" and "2 commits".
std::string count_of(std::uint64_t count, const std::string& noun);

}  // namespace snapshot::command
