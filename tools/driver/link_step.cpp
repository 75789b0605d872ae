#include "link_step.h"

#include <algorithm>
#include <filesystem>
#include <iomanip>
#include <sstream>
#include <string_view>

namespace snapshot::driver {
namespace {

bool plainly_stops_before_linking(const Arguments& command) {
  const auto stops = [](std::string_view previous, std::string_view argument) {
    return (argument == "-c" || argument == "-E" || argument == "-S") &&
           !previous.starts_with("-X");  // As in -Xlinker -E.
  };
  return std::ranges::adjacent_find(command, stops) != command.end();
}

bool is_piped_response_file(std::string_view argument) {
  std::error_code ignored;
  return argument.starts_with('@') && std::filesystem::is_fifo(argument.substr(1), ignored);
}

// A dry run prints each job on a line that begins with a blank, with every word in quotes.
Arguments last_job(const std::string& dry_run) {
  Arguments job;
  if (const std::size_t begin = dry_run.rfind("\n \""); begin != std::string::npos) {
    std::istringstream words(dry_run.substr(begin));
    for (std::string word; words >> std::quoted(word);) {
      job.push_back(word);
    }
  }
  return job;
}

}  // namespace

// Only clang knows its thousands of options and their response files, so a dry run asks it.
LinkStep link_step_of(const Arguments& clang_command) {
  if (plainly_stops_before_linking(clang_command)) {
    return LinkStep::none;
  }
  if (std::ranges::any_of(clang_command, is_piped_response_file)) {
    return LinkStep::dynamic;  // A dry run would use the pipe up.
  }

  Arguments dry_run = clang_command;
  dry_run.insert(dry_run.begin() + 1, "-###");
  // If clang rejects the command, the real run says why.
  const Arguments job = last_job(output_of(dry_run).value_or(""));
  const auto has = [&](std::string_view word) { return std::ranges::count(job, word) != 0; };

  if (!has("elf_x86_64") || has("-r") || has("--relocatable")) {
    return LinkStep::none;
  }
  return has("-dynamic-linker") || has("-shared") ? LinkStep::dynamic : LinkStep::static_program;
}

}  // namespace snapshot::driver
