// Settings as people type them.
#pragma once

#include <algorithm>
#include <string_view>

namespace snapshot {

constexpr std::string_view without_blanks(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  text.remove_suffix(text.size() - (text.find_last_not_of(blanks) + 1));
  return text;
}

// Not strcasecmp, since in a Turkish locale "FILE" is not "file".
constexpr bool is_word(std::string_view text, std::string_view word) {
  return std::ranges::equal(text, word, {},
                            [](char c) { return c >= 'A' && c <= 'Z' ? c | 32 : c; });
}

}  // namespace snapshot
