// The crash simulator's command. Its status is 0 if every promise held, and 1 if one was broken.
#include <CLI/CLI.hpp>
#include <cstdint>
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "explorer.h"

namespace snapshot::crash {
namespace {

struct Options {
  std::string hardware;
  std::vector<std::string> scenarios;
  std::uint64_t seed = 1;
  std::uint64_t states = 0;
  std::string omitted_site;
  bool shows_progress = false;
};

std::vector<Scenario> pick_scenarios(const std::vector<std::string>& names) {
  if (names.empty()) return {scenarios().begin(), scenarios().end()};
  std::vector<Scenario> picked;
  for (const std::string& name : names) {
    const auto is_named = [&](const Scenario& scenario) { return scenario.name == name; };
    const std::size_t before = picked.size();
    std::ranges::copy_if(scenarios(), std::back_inserter(picked), is_named);
    std::ranges::copy_if(wrong_scenarios(), std::back_inserter(picked), is_named);
    if (picked.size() == before) throw std::invalid_argument("there is no scenario " + name);
  }
  return picked;
}

void print(const Tally& tally) {
  std::cout << nlohmann::json{{"states", tally.states},
                              {"states_after_recovery", tally.states_after_recovery},
                              {"whole_points", tally.whole_points},
                              {"sampled_points", tally.sampled_points},
                              {"barriers", tally.scenarios_by_barrier}}
            << std::endl;
}

int simulate(const Options& options) {
  const std::vector<Scenario> picked = pick_scenarios(options.scenarios);
  Explorer explorer(options.hardware == "pmem" ? Hardware::pmem : Hardware::disk,
                    options.omitted_site);
  std::uint64_t seed = options.seed;
  do {
    for (const Scenario& scenario : picked) {
      const std::string run = "--hardware " + options.hardware + " --scenario " +
                              std::string(scenario.name) + " --seed " + std::to_string(seed);
      try {
        explorer.run(scenario, seed);
      } catch (const Violation& violation) {
        std::cerr << violation.what() << "to repeat it: " << run << "\n";
        return 1;
      } catch (const std::exception& error) {
        throw std::runtime_error(run + ": " + error.what());
      }
      if (options.shows_progress) print(explorer.tally());
    }
    ++seed;
  } while (explorer.tally().states < options.states);
  print(explorer.tally());
  return 0;
}

}  // namespace
}  // namespace snapshot::crash

int main(int argc, char** argv) {
  snapshot::crash::Options options;
  CLI::App app("Simulates crashes of the runtime, which takes its SNAPSHOT_ settings as usual.");
  app.add_option("--hardware", options.hardware)
      ->required()
      ->check(CLI::IsMember({"disk", "pmem"}));
  app.add_option("--scenario", options.scenarios, "Run only these");
  app.add_option("--seed", options.seed, "That of the first round of scenarios");
  app.add_option("--states", options.states, "Run more rounds, until this many were recovered");
  app.add_option("--without", options.omitted_site, "Ignore the barrier at FILE:LINE in runtime/");
  app.add_flag("--progress", options.shows_progress, "Print the tally after each scenario");
  CLI11_PARSE(app, argc, argv);
  try {
    return snapshot::crash::simulate(options);
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 2;
  }
}
