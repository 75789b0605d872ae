// snapshot-cargo: cargo, with Snapshot's pass and libraries added.
//
// Stable rustc loads no plugin, but it can leave LLVM's bitcode to the linker, and lld loads one.
// The options for that must reach each rustc. RUSTFLAGS would hide the user's own in
// .cargo/config.toml, and would instrument build scripts. So cargo is told to run this program in
// the place of rustc and rustdoc, and the name that it is called by gives its role.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string_view>
#include <system_error>

#include "process.h"
#include "rust_toolchain.h"
#include "toolchain.h"

namespace snapshot::driver {
namespace {

namespace fs = std::filesystem;

struct Role {
  const char* name;
  const char* variable;  // By which cargo finds it.
  const char* saved;     // Where the user's own value of that is kept.
};
constexpr Role as_rustc = {"snapshot-rustc", "RUSTC_WRAPPER", "CARGO_SNAPSHOT_RUSTC_WRAPPER"};
constexpr Role as_rustdoc = {"snapshot-rustdoc", "RUSTDOC", "CARGO_SNAPSHOT_RUSTDOC"};

std::string variable(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

// The options of one run of rustc or rustdoc.
class Options {
 public:
  explicit Options(const Arguments& command) {
    for (const std::string& argument : command) {
      if (!argument.starts_with('@')) words_.push_back(argument);
      std::ifstream file(argument.starts_with('@') ? argument.substr(1) : "");
      for (std::string line; std::getline(file, line);) words_.push_back(line);
    }
  }

  [[nodiscard]] bool has(std::string_view word) const {
    return std::ranges::count(words_, word) != 0;
  }

  // The last value of an option, which may follow it after `=` or as the next word.
  [[nodiscard]] std::string value(const std::string& option) const {
    std::string found;
    for (auto word = words_.begin(); word != words_.end(); ++word) {
      if (word->starts_with(option + "=")) found = word->substr(option.size() + 1);
      if (*word == option && word + 1 != words_.end()) found = word[1];
    }
    return found;
  }

  // lld has no levels for size. Functions that want one say so themselves.
  [[nodiscard]] char level() const {
    char level = '0';
    for (const std::string& word : words_) {
      if (word.starts_with("opt-level=") || word.starts_with("-Copt-level=")) level = word.back();
      if (word == "-O") level = '3';
    }
    return level == 's' || level == 'z' ? '2' : level;
  }

  [[nodiscard]] bool is_for_the_build() const {
    return value("--crate-type") == "proc-macro" ||
           value("--crate-name").starts_with("build_script_");
  }

 private:
  Arguments words_;
};

void add_options(Arguments& command, const fs::path& prefix, const RustToolchain& rust) {
  const Options options(command);
  if (const std::string target = options.value("--target");
      !target.empty() && target != rust.host) {
    throw std::runtime_error(target + ": snapshot-cargo builds only for " + rust.host +
                             "; leave out --target");
  }
  const auto tell_linker = [&](const std::string& option) {
    command.insert(command.end(), {"-Clink-arg=-Xlinker", "-Clink-arg=" + option});
  };
  command.insert(command.end(),
                 {"-Clinker-plugin-lto", "-Clink-arg=--ld-path=" + rust.lld.string()});
  // Code that runs in the build may use the same libraries of bitcode, but needs no Snapshot.
  if (options.is_for_the_build()) {
    command.push_back("-Clinker=" + find_toolchain(prefix, std::nullopt).clang);
    return;
  }
  command.push_back("-Clinker=" + (prefix / "bin/snapshot-cc").string());
  tell_linker("--load-pass-plugin=" + rust.plugin.string());
  // Left to itself, lld would run no plugin's pass in a debug build, or with `lto = true`.
  tell_linker(std::string("--lto-newpm-passes=thinlto<O") + options.level() + ">,snapshot");
}

// `command` is rustc with its arguments, perhaps after a wrapper such as clippy's.
void run_rustc(const fs::path& prefix, Arguments command) {
  const bool is_wrapped = command.size() > 1 && command[0] == variable("RUSTC_WORKSPACE_WRAPPER");
  const RustToolchain rust = find_rust_toolchain(prefix, command.at(is_wrapped ? 1 : 0));
  if (command.back() == "-vV") {
    // cargo builds anew when this text changes. So it never takes its own objects for instrumented
    // ones, or the reverse, or keeps those of another plugin.
    const auto time = fs::last_write_time(rust.plugin).time_since_epoch().count();
    std::printf("%ssnapshot: %s %s\n", rust.version.c_str(), rust.plugin.c_str(),
                std::to_string(time).c_str());
    return;
  }
  add_options(command, prefix, rust);
  if (const std::string wrapper = variable(as_rustc.saved); !wrapper.empty()) {
    command.insert(command.begin(), wrapper);
  }
  become(command);
}

void run_rustdoc(const fs::path& prefix, Arguments command) {
  command.insert(command.begin(), variable(as_rustdoc.saved, "rustdoc"));
  if (Options(command).has("--test")) {
    add_options(command, prefix, find_rust_toolchain(prefix, variable("RUSTC", "rustc")));
  }
  become(command);
}

void run_cargo(const fs::path& prefix, Arguments command) {
  for (const Role& role : {as_rustc, as_rustdoc}) {
    // It is ours already if snapshot-cargo has started the program that starts this one.
    const std::string users = variable(role.variable);
    if (fs::path(users).filename() != role.name) setenv(role.saved, users.c_str(), 1);
    setenv(role.variable, (prefix / "lib/snapshot" / role.name).c_str(), 1);
  }
  // Its cache would not notice a new plugin.
  setenv("CARGO_CACHE_RUSTC_INFO", "0", 1);
  command.insert(command.begin(), "cargo");
  try {
    become(command);
  } catch (const std::system_error& error) {
    throw std::runtime_error(std::string(error.what()) + "; install Rust with rustup");
  }
}

}  // namespace
}  // namespace snapshot::driver

int main(int argc, char** argv) {
  using namespace snapshot::driver;
  try {
    const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
    const fs::path name = fs::path(argv[0]).filename();
    const auto run = name == as_rustc.name     ? run_rustc
                     : name == as_rustdoc.name ? run_rustdoc
                                               : run_cargo;
    run(prefix, Arguments(argv + 1, argv + argc));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "snapshot: %s\n", error.what());
    return 1;
  }
}
