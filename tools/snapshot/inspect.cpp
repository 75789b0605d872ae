#include "inspect.h"

#include <pwd.h>

#include <nlohmann/json.hpp>
#include <vector>

#include "examination.h"
#include "forecast.h"
#include "process_table.h"
#include "report.h"

namespace snapshot::command {
namespace {

using Json = nlohmann::ordered_json;
using log::Verdict;

struct State {
  const char* key;
  const char* words;
  int status;
};

State state_of(Verdict verdict) {
  switch (verdict) {
    case Verdict::no_log:
    case Verdict::clean:
      return {"clean", "clean", success};
    case Verdict::in_use:
      return {"in_use", "in use", success};
    case Verdict::repairable:
    case Verdict::half_made:
      return {"needs_recovery", "needs recovery", finding};
    case Verdict::replaced:
    case Verdict::mismatched:
      return {"foreign_log", "foreign log", finding};
    case Verdict::damaged:
      break;
  }
  return {"damaged", "damaged", finding};
}

// A writer in another container has a number that means nothing here, so all but that may be null.
Json describe_writer(const Examination& file) {
  if (file.plan().verdict != Verdict::in_use) return nullptr;
  const pid_t writer = file.plan().holder;
  Json result = {{"pid", writer}, {"program", nullptr}, {"user", nullptr}};
  struct stat info{};
  if (stat(proc_entry(writer, "").c_str(), &info) != 0) return result;
  const passwd* user = getpwuid(info.st_uid);
  result["program"] = program_name_of(writer);
  result["user"] = user != nullptr ? user->pw_name : std::to_string(info.st_uid);
  return result;
}

Json describe_log(const Examination& file) {
  const log::Plan& plan = file.plan();
  if (plan.verdict == Verdict::no_log) return nullptr;
  Json result = {{"path", file.recovery().log_path().view()}, {"engine", nullptr}};
  if (plan.problem.is_ok() && plan.log_length != 0 && plan.header.magic == log::magic) {
    result["engine"] = plan.header.engine == log::EngineKind::pmem ? "pmem" : "file";
  }
  return result;
}

// What recovery does, as orders: "redo 2 commits (16 bytes)".
std::vector<std::string> steps_of(const log::Plan& plan) {
  if (plan.verdict == Verdict::no_log || !plan.problem.is_ok()) return {};
  std::vector<std::string> steps;
  if (plan.verdict == Verdict::half_made) {
    steps.emplace_back("remove the file, which its creator only sized");
  } else {
    if (plan.commits != 0) {
      steps.push_back((plan.redoes ? "redo " : "undo ") +
                      count_of(plan.commits, plan.redoes ? "commit" : "unfinished commit") + " (" +
                      count_of(plan.bytes, "byte") + ")");
    }
    if (plan.length != plan.old_length) {
      steps.push_back("change the length from " + std::to_string(plan.old_length) + " to " +
                      count_of(plan.length, "byte"));
    }
  }
  steps.emplace_back("remove the log");
  return steps;
}

Json describe_recovery(const Examination& file) {
  const log::Plan& plan = file.plan();
  if (steps_of(file.plan()).empty()) return nullptr;
  return {{"steps", steps_of(file.plan())},
          {"commits", plan.commits},
          {"bytes", plan.bytes},
          {"length", plan.length},
          {"permitted", file.recovery().may_write()}};
}

Json describe(const Choice& choice) { return {{"name", choice.name}, {"reason", choice.reason}}; }

Json describe(const Examination& file) {
  return {{"file", file.place().path().view()},
          {"state", state_of(file.plan().verdict).key},
          {"problem", file.has_unusable_log() ? Json(file.problem()) : nullptr},
          {"writer", describe_writer(file)},
          {"log", describe_log(file)},
          {"recovery", describe_recovery(file)},
          {"engine", describe(engine_for(file.place()))},
          {"tracking", describe(tracking())},
          {"page_tracking", describe(page_tracking())}};
}

std::string text_of(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string state_in_words(const Examination& file, const Json& writer) {
  const std::string state = state_of(file.plan().verdict).words;
  if (file.has_unusable_log()) return state + ": " + file.problem();
  if (writer.is_null()) return state;
  const std::string holder = state + " by process " + text_of(writer["pid"]);
  if (writer["user"].is_null()) return holder;
  return holder + " (" + text_of(writer["program"]) + ", user " + text_of(writer["user"]) + ")";
}

std::string recovery_in_words(const Examination& file) {
  if (file.plan().verdict == Verdict::in_use) return "would refuse while the file is in use";
  if (file.has_unusable_log()) return std::string("would refuse; ") + choices_for_unusable_log;
  std::string words;
  for (const std::string& step : steps_of(file.plan()))
    words += (words.empty() ? "would " : ", then ") + step;
  if (words.empty()) return "has nothing to do";
  return file.recovery().may_write() ? words : words + "; with no right to write, only in a copy";
}

void print_for_people(const Examination& file, const Json& facts) {
  const Json& log = facts["log"];
  const auto explained = [&](const char* key) {
    return text_of(facts[key]["name"]) + ": " + text_of(facts[key]["reason"]);
  };
  print("file      " + text_of(facts["file"]));
  print("state     " + state_in_words(file, facts["writer"]));
  print("log       " + (log.is_null() ? "none" : text_of(log["path"])));
  print("recovery  " + recovery_in_words(file));
  print("engine    " + explained("engine"));
  print("tracking  " + explained("tracking"));
  print("pages     " + explained("page_tracking"));
}

}  // namespace

int inspect(const InspectOptions& options) {
  const Examination file(options.file);
  const Json facts = describe(file);
  if (options.json) {
    // All in ASCII. JSON has no way to say a byte that is not UTF-8.
    print(facts.dump(-1, ' ', true, Json::error_handler_t::replace));
  } else {
    print_for_people(file, facts);
  }
  return state_of(file.plan().verdict).status;
}

}  // namespace snapshot::command
