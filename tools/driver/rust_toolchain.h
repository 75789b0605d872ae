// Pairs a rustc with the plugin for its LLVM, and with a linker that can load that.
#pragma once

#include <filesystem>
#include <string>

namespace snapshot::driver {

struct RustToolchain {
  std::string version;  // What `rustc -vV` prints.
  std::string host;
  std::filesystem::path plugin;
  std::filesystem::path lld;
};

// Throws, and says what to install, if a part is missing from the system or the tree at `prefix`.
RustToolchain find_rust_toolchain(const std::filesystem::path& prefix, const std::string& rustc);

}  // namespace snapshot::driver
