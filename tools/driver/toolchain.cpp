#include "toolchain.h"

#include <stdexcept>
#include <string_view>
#include <system_error>

#include "process.h"

namespace snapshot::driver {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view plugin_stem = "SnapshotPass-";
constexpr const char* default_clang = "clang-" DEFAULT_CLANG_MAJOR;

std::string major_of(const std::string& clang) {
  constexpr std::string_view macro = "#define __clang_major__ ";
  const std::string macros = output_of({clang, "-dM", "-E", "-xc", "/dev/null"}).value_or("");
  const std::size_t found = macros.find(macro);
  if (found == std::string::npos) {
    throw std::runtime_error(clang + " is not a working clang, which Snapshot's plugin needs");
  }
  const std::size_t begin = found + macro.size();
  return macros.substr(begin, macros.find('\n', begin) - begin);
}

std::string list_plugins(const fs::path& prefix) {
  std::string list;
  for (const std::string& major : majors_with_plugin(prefix)) {
    list += (list.empty() ? "clang " : " and ") + major;
  }
  return list;
}

Toolchain with_plugin(const fs::path& prefix, const std::string& clang, const std::string& major) {
  const fs::path plugin = plugin_for(prefix, major);
  if (fs::exists(plugin)) {
    return {clang, plugin};
  }
  const std::string others = list_plugins(prefix);
  if (others.empty()) {
    throw std::runtime_error(plugin.string() + " is missing; install Snapshot again");
  }
  throw std::runtime_error(clang + " is clang " + major + ", but " + plugin.parent_path().string() +
                           " has a plugin only for " + others +
                           "; name such a clang with --snapshot-clang=PROGRAM");
}

}  // namespace

fs::path plugin_for(const fs::path& prefix, const std::string& major) {
  return prefix / "lib/snapshot" / (std::string(plugin_stem) + major + ".so");
}

std::set<std::string> majors_with_plugin(const fs::path& prefix) {
  std::set<std::string> majors;
  std::error_code ignored;
  for (const fs::path& file : fs::directory_iterator(prefix / "lib/snapshot", ignored)) {
    if (const std::string stem = file.stem(); stem.starts_with(plugin_stem)) {
      majors.insert(stem.substr(plugin_stem.size()));
    }
  }
  return majors;
}

Toolchain find_toolchain(const fs::path& prefix, const std::optional<std::string>& chosen_clang) {
  if (chosen_clang) {
    return with_plugin(prefix, *chosen_clang, major_of(*chosen_clang));
  }
  // LLVM's own folder and the name vouch for the version, which saves each compile a process.
  if (const fs::path clang = fs::path(DEFAULT_CLANG_DIRECTORY) / default_clang; fs::exists(clang)) {
    return with_plugin(prefix, clang, DEFAULT_CLANG_MAJOR);
  }
  try {
    return with_plugin(prefix, default_clang, major_of(default_clang));
  } catch (const std::system_error& error) {
    throw std::runtime_error(std::string(error.what()) +
                             "; install it, or name a clang with --snapshot-clang=PROGRAM");
  }
}

}  // namespace snapshot::driver
