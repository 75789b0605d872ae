#include "explorer.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "calls.h"
#include "engine/limits.h"
#include "landings.h"
#include "log/label.h"
#include "log/survey.h"
#include "readers.h"
#include "steps.h"

namespace snapshot::crash {
namespace {

// The crashes of recoveries would otherwise outnumber all the rest.
constexpr unsigned most_lives = 3;
constexpr std::size_t landings_in_later_life = 6;
constexpr std::uint64_t kills_between_barriers = 4;
constexpr std::uint64_t rarity_of_life_after_kill = 8;
constexpr std::uint64_t rarity_of_life_after_power_cut = 48;
constexpr std::uint64_t rarity_of_life_with_one_peer = 8;

std::vector<std::string> data_names(const Image& image) {
  std::vector<std::string> names;
  for (const auto& [name, file] : image.names) {
    if (!is_log(name)) names.push_back(name);
  }
  return names;
}

// The events from the last barrier before `point` to the next.
std::size_t stretch_round(const Trace& trace, Point point) {
  const auto next =
      std::find_if(trace.begin() + point, trace.end(), std::mem_fn(&Event::is_barrier));
  const auto last =
      std::find_if(trace.rend() - point, trace.rend(), std::mem_fn(&Event::is_barrier));
  return next - last.base() + 1;
}

// A file whose label says that it needs no log must be whole even if the log is lost.
bool is_labelled_truly(const Image& image, const Outcome& outcome) {
  return std::ranges::all_of(outcome, [&](const auto& recovered) {
    const Content& content = image.files.at(recovered.first);
    const auto attribute = content.attributes.find(log::label_attribute);
    if (attribute == content.attributes.end()) return true;
    log::Label label;
    std::memcpy(&label, attribute->second.data(), sizeof label);
    return label.state == log::Label::State::needs_log || content.bytes() == recovered.second;
  });
}

bool has_undecided_log(const Image& image) {
  return std::ranges::any_of(image.names, [&](const auto& entry) {
    if (!entry.first.ends_with(log::suffix)) return false;
    const os::File log(static_cast<int>(must(memfd_create("log", 0), "memfd_create")));
    const std::string bytes = image.files.at(entry.second).bytes();
    log::Survey survey;
    must(write(log.fd(), bytes.data(), bytes.size()), "write");
    return log::survey_log(log, survey).is_ok() && !survey.undecided.empty();
  });
}

// So small that a few commits fill the log, and a few pages are too many to buffer.
void lower_limits(Random& random) {
  engine::limits.first_log = 2 * block_size;
  engine::limits.longest_log = random.between(2, 6) * block_size;
  engine::limits.largest_buffered = random.between(1, 3) * block_size;
  engine::limits.most_pieces = random.between(1, 4);
  engine::limits.longest_series = random.between(1, 8) * 512;
  engine::limits.smallest_unlisted = random.between(1, 10) * 100;
  engine::limits.lines_in_flush = random.between(1, 16);
  engine::limits.deferred_between_looks = 0;  // Or the clock would decide when it looks.
  engine::limits.deferred_after_roster = 2;
  engine::limits.shortest_in_place = random.between(0, 1) * kib;
  engine::limits.opens_lanes_at_once = true;
}

}  // namespace

// One process, from its start to its orderly end.
struct Explorer::Life {
  const State* origin = nullptr;
  unsigned ordinal = 1;
  unsigned boot = 1;
  Trace trace{};
  Model model{};
};

// What one crash leaves.
struct Explorer::State {
  const Life& life;
  Point point;
  const Device& device;
  const Landing* landing;  // Null for a kill.
  const Image& image;

  [[nodiscard]] Crash crash() const { return landing != nullptr ? Crash::power_cut : Crash::kill; }
  [[nodiscard]] unsigned next_boot() const { return life.boot + (landing != nullptr ? 1 : 0); }
  [[nodiscard]] std::string story() const;
};

std::string Explorer::State::story() const {
  constexpr Point shown = 24;
  std::string text = life.origin != nullptr ? life.origin->story() : "";
  text +=
      "process " + std::to_string(life.ordinal) + ", up to event " + std::to_string(point) + ":\n";
  for (Point at = point - std::min(point, shown); at < point; ++at) {
    text += "    " + describe(life.trace[at]) + "\n";
  }
  if (landing == nullptr) return text + "  is killed\n";
  return text + "  loses power:\n" + device.describe_losses(*landing);
}

void Explorer::report(const State& state, const std::string& complaint) {
  throw Violation(complaint + "\n" + state.story());
}

void Explorer::run(const Scenario& scenario, std::uint64_t seed) {
  scenario_ = &scenario;
  random_ = Random(seed);
  outcome_by_image_.clear();
  outcomes_.clear();
  lower_limits(random_);

  const Image image = folder_.reset(first_name, random_.bytes(scenario.length));
  Life life;
  live(life, Device(hardware_, image), [&](const Process& process) {
    Program program(process, first_name);
    scenario.run(program);
  });
}

void Explorer::live(Life& life, const Device& device,
                    const std::function<void(const Process&)>& body) {
  {
    Recorder recorder(folder_, hardware_, life.boot, random_, &life.trace);
    body({recorder, life.model, random_});
  }
  const std::uint64_t real_end = folder_.image().hash();
  if (explore(life, device).after_kill().hash() != real_end) {
    throw std::logic_error("the files changed in a way that the recorder did not see");
  }
}

// What a power cut may leave only grows until a barrier, and what is allowed only shrinks until a
// commit begins. So the points just before those two stand for all.
Device Explorer::explore(const Life& life, Device device) {
  const Trace& trace = life.trace;
  // A search for the harm of an omission starts where that is.
  bool is_of_interest = omitted_site_.empty();
  for (Point point = 0;; ++point) {
    const bool is_last = point == trace.size();
    const bool is_edge = is_last || trace[point].is_barrier() || life.model.widens_after(point);
    if (is_edge && is_of_interest) cut_power(life, point, device);
    if (is_edge || random_.below(stretch_round(trace, point)) < kills_between_barriers) {
      check({life, point, device, nullptr, device.after_kill()});
    }
    if (is_last) return device;

    const Event& event = trace[point];
    if (!event.site.empty()) tally_.scenarios_by_barrier[event.site].emplace(scenario_->name);
    const bool is_omitted = !event.site.empty() && event.site == omitted_site_;
    is_of_interest |= is_omitted;
    if (!is_omitted) device.apply(event);
  }
}

void Explorer::cut_power(const Life& life, Point point, const Device& device) {
  const std::size_t most = life.origin == nullptr ? scenario_->landings : landings_in_later_life;
  ++(count_landings(device.cells()) <= most ? tally_.whole_points : tally_.sampled_points);
  for (const Landing& landing : choose_landings(device.cells(), most, random_)) {
    check({life, point, device, &landing, device.after_power_cut(landing)});
  }
}

void Explorer::check(const State& state) {
  const Outcome*& outcome = outcome_by_image_[state.image.hash() + state.next_boot()];
  const bool is_new = outcome == nullptr;
  if (is_new) {
    folder_.restore(state.image);
    Recorder recorder(folder_, hardware_, state.next_boot(), random_, nullptr);
    outcome = &*outcomes_.insert(recover(state, recorder)).first;
    if (scenario_->has_readers && !outcome->empty()) {
      folder_.restore(state.image);
      if (read_under_pin(data_names(state.image)[0]) != outcome->begin()->second) {
        report(state, "torn: a reader finds other bytes than recovery");
      }
    }
    ++tally_.states;
    tally_.states_after_recovery += state.life.origin != nullptr ? 1 : 0;
  }
  const std::string complaint = state.life.model.judge(*outcome, state.point, state.crash());
  if (!complaint.empty()) report(state, complaint);
  if (state.life.origin == nullptr && !is_labelled_truly(state.image, *outcome)) {
    report(state, "torn: a file that says that it needs no log was changed by recovery");
  }

  // Two kills that leave the same in the cache may differ in what is on the device.
  const unsigned ordinal = state.life.ordinal;
  if (ordinal == most_lives) return;
  const std::uint64_t damping = ordinal == 1 ? 1 : 8;
  // The order of recoveries matters only where some log is undecided.
  if (scenario_->has_peers && ordinal == 1 && is_new &&
      random_.one_in(rarity_of_life_with_one_peer) && has_undecided_log(state.image)) {
    const bool is_kill = state.crash() == Crash::kill;
    return go_on_with_one_peer(state, is_kill ? state.device : Device(hardware_, state.image));
  }
  if (state.crash() == Crash::kill) {
    // A name that is not yet durable is where the next process can best be misled.
    const bool follows_name =
        state.point != 0 && state.life.trace[state.point - 1].kind == Event::Kind::name;
    const std::uint64_t rarity = damping * (follows_name ? 2 : rarity_of_life_after_kill);
    if (random_.one_in(rarity)) go_on_from(state, state.device);
  } else if (is_new && random_.one_in(damping * rarity_of_life_after_power_cut)) {
    go_on_from(state, Device(hardware_, state.image));
  }
}

// Opens each name as a program would, and reads the file as one without Snapshot would.
Outcome Explorer::recover(const State& state, Recorder& recorder, const std::string& only) {
  std::vector<std::string> names = only.empty() ? data_names(state.image) : std::vector{only};
  if (names.size() > 2) std::ranges::rotate(names, names.begin() + random_.below(names.size()));
  if (names.size() > 1 && random_.one_in(2)) std::ranges::reverse(names);
  Outcome outcome;
  for (const std::string& name : names) {
    const int fd = __snapshot_open(name.c_str(), O_RDWR, 0);
    const bool was_removed = fd < 0 && errno == ENOENT;
    const std::string messages = recorder.take_messages();
    if (was_removed) continue;
    if (fd < 0) report(state, "refused: " + messages);
    // A crash alone must not make a log seem to be missing, or a file seem doubtful.
    if (!messages.empty() && messages.find("earlier file") == std::string::npos) {
      report(state, "false alarm: " + messages);
    }
    const std::string bytes = read_all(fd);
    __snapshot_close(fd);
    const auto [earlier, is_first] = outcome.try_emplace(state.image.names.at(name), bytes);
    if (earlier->second != bytes)
      report(state, "torn: opening " + name + " changed the file again");
  }
  return outcome;
}

void Explorer::go_on_from(const State& state, const Device& device) {
  folder_.restore(state.image);
  Life life = {.origin = &state, .ordinal = state.life.ordinal + 1, .boot = state.next_boot()};
  life.model.inherit([&](const Outcome& outcome, Crash crash) {
    return state.life.model.judge(outcome, state.point, std::max(crash, state.crash()));
  });
  live(life, device, [&](const Process& process) {
    const Outcome outcome = recover(state, process.recorder);
    const Point recovered = process.recorder.now();
    const std::vector<std::string> names = data_names({folder_.names(), {}});
    const std::set<FileNumber> files = state.life.model.files();
    const bool goes_on =
        files.size() == 1 && !scenario_->has_peers && names.size() <= 1 && random_.one_in(2);
    for (const FileNumber file : files) {
      const auto found = outcome.find(file);
      if (goes_on && found != outcome.end()) continue;
      process.model.add_history(file).propose(found == outcome.end() ? Reading() : found->second,
                                              0);
    }
    // What a recovery has shown to the program stays, if the file's name was ever durable.
    const bool may_vanish = state.life.model.judge({}, state.point, Crash::power_cut).empty();
    if (files.size() == 1 && !scenario_->has_peers && recovered != 0 && !may_vanish) {
      process.model.end_inheritance(recovered);
    }
    if (!goes_on) return;
    Program program(process, names.empty() ? first_name : names[0]);
    go_on_after_recovery(program, names.empty() ? Found::nothing
                                  : may_vanish  ? Found::unsynced_name
                                                : Found::file);
  });
}

// Whatever becomes of that file, the others must later be in step with what its recovery gave.
void Explorer::go_on_with_one_peer(const State& state, const Device& device) {
  folder_.restore(state.image);
  const std::vector<std::string> names = data_names(state.image);
  const std::string& name = names[random_.below(names.size())];
  Life life = {.origin = &state, .ordinal = state.life.ordinal + 1, .boot = state.next_boot()};
  const auto judge_as_before = [&](const Outcome& outcome, Crash crash) {
    return state.life.model.judge(outcome, state.point, std::max(crash, state.crash()));
  };
  life.model.inherit(judge_as_before);
  live(life, device, [&](const Process& process) {
    const Outcome own = recover(state, process.recorder, name);
    const Point recovered = process.recorder.now();
    process.model.require([=](Outcome outcome, Point point, Crash crash) {
      if (point >= recovered && !own.empty()) outcome[own.begin()->first] = own.begin()->second;
      return judge_as_before(outcome, crash);
    });
    if (own.empty()) return;
    process.model.end_inheritance(recovered);
    Program program(process, name);
    program.open_existing();
    update(program);
    program.close();
  });
}

}  // namespace snapshot::crash
