#include "report.h"

#include <array>
#include <cctype>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>

namespace snapshot::command {
namespace {

// A file's name may hold line breaks and a terminal's control codes.
void write_line(std::FILE* stream, std::string line, std::string_view text) {
  for (const unsigned char byte : text) {
    std::array<char, 5> shown = {static_cast<char>(byte)};
    if (std::iscntrl(byte) != 0) std::snprintf(shown.data(), shown.size(), "\\x%02x", byte);
    line += shown.data();
  }
  line += '\n';
  std::fputs(line.c_str(), stream);
  std::fflush(stream);
}

}  // namespace

void print(std::string_view line) { write_line(stdout, "", line); }

void say(std::string_view message) { write_line(stderr, "snapshot: ", message); }

std::string in_words(Status status, const char* log_path) {
  std::array<char, 2 * PATH_MAX> text{};
  status.describe(log_path, text);
  return text.data();
}

void require(Status status, const std::string& file, const char* log_path) {
  if (!status.is_ok()) throw Failure(finding, file + ": " + in_words(status, log_path));
}

int require_call(long result, const std::string& action) {
  if (result != -1) return static_cast<int>(result);
  const std::string cause = std::strerror(errno);
  throw Failure(finding, "cannot " + action + ": " + cause);
}

std::string count_of(std::uint64_t count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

}  // namespace snapshot::command
