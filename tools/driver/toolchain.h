// Pairs a clang with the plugin that was built for it.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>

namespace snapshot::driver {

struct Toolchain {
  std::string clang;
  std::filesystem::path plugin;
};

// Where the tree at `prefix` would have the plugin for an LLVM major, and the majors that it has.
std::filesystem::path plugin_for(const std::filesystem::path& prefix, const std::string& major);
std::set<std::string> majors_with_plugin(const std::filesystem::path& prefix);

// Uses `chosen_clang`, or else the clang that Snapshot was built for. Throws if that is missing, or
// if the tree at `prefix` has no plugin for its version.
Toolchain find_toolchain(const std::filesystem::path& prefix,
                         const std::optional<std::string>& chosen_clang);

}  // namespace snapshot::driver
