// snapshot-cc and snapshot-c++: clang, with Snapshot's plugin, header and libraries added.

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string_view>

#include "link_step.h"
#include "process.h"
#include "toolchain.h"

namespace snapshot::driver {
namespace {

namespace fs = std::filesystem;

// clang and the loader search /usr by themselves. Naming it would put it ahead of folders that must
// come first, such as the C++ library's headers.
bool is_system_prefix(const fs::path& prefix) { return prefix == "/usr"; }

// Removes the driver's own option from `arguments`, and returns its last value.
std::optional<std::string> take_chosen_clang(Arguments& arguments) {
  constexpr std::string_view option = "--snapshot-clang=";
  std::optional<std::string> clang;
  for (const std::string& argument : arguments) {
    if (argument.starts_with(option) && argument.size() > option.size()) {
      clang = argument.substr(option.size());
    } else if (argument.starts_with("--snapshot-")) {
      throw std::runtime_error(argument + ": the driver's one option is --snapshot-clang=PROGRAM");
    }
  }
  std::erase_if(arguments, [&](const std::string& each) { return each.starts_with(option); });
  return clang;
}

// Inserts options that clang must not call unused, since the user cannot take them out.
void insert_quietly(Arguments& command, Arguments::const_iterator where, Arguments options) {
  options.insert(options.begin(), "--start-no-unused-arguments");
  options.emplace_back("--end-no-unused-arguments");
  command.insert(where, options.begin(), options.end());
}

void add_plugin_and_header(Arguments& command, const fs::path& prefix, const fs::path& plugin) {
  Arguments options = {"-fpass-plugin=" + plugin.string()};
  if (!is_system_prefix(prefix)) {
    options.insert(options.end(), {"-isystem", prefix / "include"});
  }
  insert_quietly(command, command.begin() + 1, options);
}

// Paths go through -Xlinker, since -Wl would split them at commas.
void add_libraries(Arguments& command, const fs::path& prefix) {
  const std::string lib = prefix / "lib";
  if (lib.find(':') != std::string::npos) {
    throw std::runtime_error(lib + ": programs cannot load libraries from a path with a colon; " +
                             "move Snapshot elsewhere");
  }
  // The wrappers come first, to be found before libc. They serve other libraries too, so they must
  // stay even if the program itself calls none of them. The stub stands for them while it is
  // linked.
  insert_quietly(command, command.begin() + 1,
                 {"-Wl,--push-state,--no-as-needed,-Bdynamic",                 //
                  "-Xlinker", lib + "/snapshot/libsnapshot-wrappers-stub.so",  //
                  "-Xlinker", lib + "/libsnapshot.so",                         //
                  "-Wl,--pop-state"});
  // A program gets the pool library only if it uses it, so that must follow its own files.
  insert_quietly(command, std::ranges::find(command, "--"),
                 {"-Wl,--push-state,--as-needed,-Bdynamic",  //
                  "-Xlinker", lib + "/libsnapshot-pool.so",  //
                  "-Wl,--pop-state"});
  // The search paths come last, so that the user's own win.
  if (!is_system_prefix(prefix)) {
    insert_quietly(command, std::ranges::find(command, "--"),
                   {"-L" + lib, "-Xlinker", "-rpath", "-Xlinker", lib});
  }
}

// A Snapshot for another processor lies inside this one, as a cross compiler's libraries do in
// /usr.
fs::path foreign_prefix(const fs::path& prefix, std::string_view triplet) {
  fs::path foreign = prefix / triplet;
  if (!fs::exists(foreign / "lib/libsnapshot.so")) {
    throw std::runtime_error(foreign.string() + " has no runtime to link this program with; " +
                             "build Snapshot for that processor, and install it there");
  }
  return foreign;
}

Arguments clang_command(Arguments arguments) {
  const fs::path self = fs::read_symlink("/proc/self/exe");
  const fs::path prefix = self.parent_path().parent_path();
  const Toolchain toolchain = find_toolchain(prefix, take_chosen_clang(arguments));

  Arguments command = {toolchain.clang};
  if (self.filename().string().find("++") != std::string::npos) {
    command.emplace_back("--driver-mode=g++");
  }
  command.insert(command.end(), arguments.begin(), arguments.end());

  switch (const LinkStep link = link_step_of(command); link.kind) {
    case LinkStep::Kind::none:
      break;
    case LinkStep::Kind::dynamic:
      add_libraries(command, link.foreign.empty() ? prefix : foreign_prefix(prefix, link.foreign));
      break;
    case LinkStep::Kind::static_program:
      throw std::runtime_error(
          "cannot link a static program, since Snapshot's runtime is a shared library; "
          "leave out -static and -static-pie");
  }
  add_plugin_and_header(command, prefix, toolchain.plugin);
  return command;
}

}  // namespace
}  // namespace snapshot::driver

int main(int argc, char** argv) {
  using namespace snapshot::driver;
  try {
    become(clang_command(Arguments(argv + 1, argv + argc)));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "snapshot: %s\n", error.what());
    return 1;
  }
}
