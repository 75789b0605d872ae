#include "link_step.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <iomanip>
#include <sstream>
#include <string_view>

namespace snapshot::driver {
namespace {

struct Processor {
  std::string_view emulation;  // What clang tells the linker with -m.
  std::string_view triplet;
};

constexpr std::array<Processor, 2> processors = {
    {{"elf_x86_64", "x86_64-linux-gnu"}, {"aarch64linux", "aarch64-linux-gnu"}}};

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
    return {};
  }
  if (std::ranges::any_of(clang_command, is_piped_response_file)) {
    return {LinkStep::Kind::dynamic};  // A dry run would use the pipe up.
  }

  Arguments dry_run = clang_command;
  dry_run.insert(dry_run.begin() + 1, "-###");
  // If clang rejects the command, the real run says why.
  const Arguments job = last_job(output_of(dry_run).value_or(""));
  const auto has = [&](std::string_view word) { return std::ranges::count(job, word) != 0; };

  const auto* target = std::ranges::find_if(processors, has, &Processor::emulation);
  if (target == processors.end() || has("-r") || has("--relocatable")) {
    return {};
  }
  const bool is_dynamic = has("-dynamic-linker") || has("-shared");
  return {.kind = is_dynamic ? LinkStep::Kind::dynamic : LinkStep::Kind::static_program,
          .foreign = target->triplet.starts_with(OWN_PROCESSOR) ? "" : target->triplet};
}

}  // namespace snapshot::driver
