#include "rust_toolchain.h"

#include <cstdlib>
#include <map>
#include <sstream>
#include <stdexcept>

#include "process.h"
#include "toolchain.h"

namespace snapshot::driver {
namespace {

namespace fs = std::filesystem;

// For each LLVM that the pass supports, a release of Rust that has it.
const std::map<std::string, std::string> rust_with_llvm = {{"19", "1.86"}, {"22", "1.95"}};

// The rest of the last line that begins with `start`. rustup may print lines of its own first.
std::string field_of(const std::string& text, const std::string& start) {
  std::istringstream lines(text);
  std::string value;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(start)) value = line.substr(start.size());
  }
  return value;
}

std::string cures_for(const fs::path& prefix, const std::string& major) {
  std::string cures;
  const auto add = [&](const std::string& cure) { cures += (cures.empty() ? "" : ", or ") + cure; };
  if (rust_with_llvm.contains(major)) {
    add("install clang-" + major + " and llvm-" + major +
        "-dev and build Snapshot with -DSNAPSHOT_LLVM=" + major);
  }
  for (const std::string& built : majors_with_plugin(prefix)) {
    if (const auto rust = rust_with_llvm.find(built); rust != rust_with_llvm.end()) {
      add("run rustup toolchain install " + rust->second + " and then snapshot-cargo +" +
          rust->second);
    }
  }
  return cures.empty() ? "install Snapshot again" : cures;
}

// rustup's lld shares rustc's own LLVM. A distribution's rustc uses the distribution's.
fs::path find_lld(const std::string& rustc, const std::string& host, const std::string& major) {
  const std::string sysroot = field_of(output_of({rustc, "--print=sysroot"}).value_or(""), "/");
  const fs::path tools = fs::path("/") / sysroot / "lib/rustlib" / host / "bin";
  if (fs::exists(tools / "gcc-ld/ld.lld") && fs::exists(tools / "rust-lld")) {
    return tools / "gcc-ld/ld.lld";
  }
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    const fs::path lld = fs::absolute(fs::path(folder) / ("ld.lld-" + major));
    if (fs::exists(lld)) return lld;
  }
  throw std::runtime_error(rustc + " comes with no linker that can run the pass; install lld-" +
                           major);
}

}  // namespace

RustToolchain find_rust_toolchain(const fs::path& prefix, const std::string& rustc) {
  const std::string version = output_of({rustc, "-vV"}).value_or("");
  const std::string llvm = field_of(version, "LLVM version: ");
  if (llvm.empty()) {
    throw std::runtime_error(rustc + " is not a working rustc, or does not use LLVM");
  }
  const std::string major = llvm.substr(0, llvm.find('.'));
  const fs::path plugin = plugin_for(prefix, major);
  if (!fs::exists(plugin)) {
    throw std::runtime_error("Rust " + field_of(version, "release: ") + " uses LLVM " + major +
                             ", and " + plugin.parent_path().string() +
                             " has no plugin for that; " + cures_for(prefix, major));
  }
  const std::string host = field_of(version, "host: ");
  return {version.substr(version.rfind("rustc ", version.find("\nbinary: "))), host, plugin,
          find_lld(rustc, host, major)};
}

}  // namespace snapshot::driver
