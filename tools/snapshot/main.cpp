// The snapshot command: its verbs, their options and their help.

#include <CLI/CLI.hpp>

#include "recover.h"
#include "report.h"

namespace snapshot::command {
namespace {

void add_recover(CLI::App& app, RecoverOptions& options) {
  CLI::App& verb = *app.add_subcommand("recover", "Bring files to their last commits");
  verb.add_option("FILE", options.files, "A file, or its log")->required();
  auto* output = verb.add_option("-o,--output", options.output,
                                 "Write a recovered copy, and leave FILE and its log alone");
  auto* aside = verb.add_flag("--set-log-aside", options.set_log_aside, "Rename an unusable log");
  auto* discard = verb.add_flag("--discard-log", options.discard_log, "Delete an unusable log");
  output->excludes(aside)->excludes(discard);
  aside->excludes(discard);
}

int dispatch(int argc, char** argv) {
  CLI::App app("Look after files whose msync is failure-atomic.", "snapshot");
  app.require_subcommand(1);
  RecoverOptions options;
  add_recover(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw Failure(wrong_use, error.what());
  }
  return recover(options);
}

}  // namespace
}  // namespace snapshot::command

int main(int argc, char** argv) {
  using namespace snapshot::command;
  try {
    return dispatch(argc, argv);
  } catch (const Failure& failure) {
    say(failure.what());
    return failure.status();
  }
}
