#include "source_line.h"

#include <fstream>
#include <optional>
#include <sstream>

#include "process_table.h"
#include "report.h"
#include "segments.h"

namespace snapshot::command {
namespace {

constexpr Seconds time_for_addr2line{120};
// That of binutils comes with every clang, but does not see what clang has inlined.
constexpr const char* look_up = R"(exec 2>/dev/null; "$0" "$@" || addr2line "$@")";

// An address as the linker gave it, which is how debug information has it.
struct CodeAddress {
  std::string file;
  std::uint64_t address = 0;
};

std::string in_hex(std::uint64_t number) {
  std::ostringstream text;
  text << std::showbase << std::hex << number;
  return text.str();
}

std::optional<CodeAddress> locate_offset(std::string file, std::uint64_t offset) {
  // The kernel writes a line break in a name like this.
  for (std::size_t at = 0; (at = file.find("\\012", at)) != std::string::npos;) {
    file.replace(at, 4, "\n");
  }
  for (const Elf64_Phdr& segment : segments_of(file)) {
    if (segment.p_type == PT_LOAD && Extent{segment.p_offset, segment.p_filesz}.contains(offset)) {
      return CodeAddress{file, offset - segment.p_offset + segment.p_vaddr};
    }
  }
  return std::nullopt;
}

std::optional<CodeAddress> locate(pid_t process, std::uint64_t address) {
  std::ifstream maps(proc_entry(process, "maps"));
  for (std::string line; std::getline(maps, line);) {
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    std::uint64_t offset = 0;
    char dash = 0;
    std::string permissions;
    std::istringstream(line) >> std::hex >> start >> dash >> end >> permissions >> offset;
    const std::size_t name = line.find('/');
    if (start <= address && address < end && name != std::string::npos) {
      return locate_offset(line.substr(name), address - start + offset);
    }
  }
  return std::nullopt;
}

// addr2line gives a line for each function, the innermost first.
std::string describe_frames(const std::string& output) {
  std::istringstream lines(output);
  std::string frames;
  for (std::string place; std::getline(lines, place);) {
    place = place.substr(0, place.find(" (discriminator"));
    if (place.starts_with("??") || place.ends_with(":?") || place.ends_with(":0")) continue;
    frames += (frames.empty() ? "" : ", inlined at ") + place;
  }
  return frames;
}

}  // namespace

std::string place_of_call(const Waiter& waiter, pid_t process, std::uint64_t address) {
  // The call is just before the place that it returns to, which may be on a later line.
  const std::optional<CodeAddress> call = locate(process, address - 1);
  if (!call) return "address " + in_hex(address - 1);
  const Outcome outcome = capture(
      waiter, {"/bin/sh", "-c", look_up, LLVM_ADDR2LINE, "-ie", call->file, in_hex(call->address)},
      time_for_addr2line);
  const std::string frames = describe_frames(outcome.output);
  if (!frames.empty()) return frames;
  return call->file + "+" + in_hex(call->address) + " (a source line needs -g and addr2line)";
}

}  // namespace snapshot::command
