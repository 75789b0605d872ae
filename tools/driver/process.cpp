#include "process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

namespace snapshot::driver {
namespace {

std::vector<char*> argv_of(Arguments& command) {
  std::vector<char*> argv;
  for (std::string& argument : command) {
    argv.push_back(argument.data());
  }
  argv.push_back(nullptr);
  return argv;
}

[[noreturn]] void cannot_run(const Arguments& command, int error) {
  throw std::system_error(error, std::generic_category(), "cannot run " + command.front());
}

std::string read_to_end(int fd) {
  std::string text;
  std::array<char, 4096> buffer{};
  for (ssize_t length = 0; (length = read(fd, buffer.data(), buffer.size())) > 0;) {
    text.append(buffer.data(), length);
  }
  return text;
}

}  // namespace

std::optional<std::string> output_of(Arguments command) {
  // A parent that ignores SIGCHLD passes that on, and waitpid would then find no status.
  std::signal(SIGCHLD, SIG_DFL);

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    cannot_run(command, errno);
  }
  const auto [reader, writer] = ends;

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, writer, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, writer, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, command.front().c_str(), &actions, nullptr,
                                 argv_of(command).data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(writer);
  std::string output = read_to_end(reader);
  close(reader);
  if (error != 0) {
    cannot_run(command, error);
  }

  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0) {
    return std::nullopt;
  }
  return output;
}

void become(Arguments command) {
  const std::vector<char*> argv = argv_of(command);
  execvp(argv.front(), argv.data());
  cannot_run(command, errno);
}

}  // namespace snapshot::driver
