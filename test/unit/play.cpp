#include "play.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <memory>
#include <sstream>

#include "actor.h"
#include "engine/limits.h"

namespace snapshot::test {
namespace {

constexpr unsigned seconds_before_hang = 120;

// What outlives a process.
struct Shared {
  explicit Shared(Fault fault) : injector(fault) {}

  static void* operator new(std::size_t size) {
    return mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  }
  static void operator delete(void* memory) { munmap(memory, sizeof(Shared)); }

  Model model;
  Injector injector;
  std::size_t steps_begun = 0;
  bool has_failed = false;
  std::array<char, 2048> mismatch{};
};

// One process.
class Life {
 public:
  Life(const Conditions& conditions, const Scratch& folder, Shared& shared)
      : conditions_(conditions),
        shared_(shared),
        actor_(conditions, folder.path(), shared.model, shared.injector) {
    user::settings.media = conditions.media;
    user::settings.tracking = conditions.tracking;
    engine::limits.first_log = 8 * kib;
    engine::limits.longest_log = 32 * kib;
    engine::limits.largest_buffered = 16 * kib;
    engine::limits.most_pieces = 1;
    engine::limits.longest_series = 4 * kib;
    engine::limits.opens_lanes_at_once = true;
    shared.injector.disarm();
    on_system_call = [this](long number, const Arguments& with) { return call(number, with); };
  }

  [[noreturn]] void live(const Script& script) {
    alarm(seconds_before_hang);
    try {
      while (shared_.steps_begun < script.size()) take(script[shared_.steps_begun++]);
    } catch (const std::exception& error) {
      (error.what() + ("\n" + messages_))
          .copy(shared_.mismatch.data(), shared_.mismatch.size() - 1);
    }
    _exit(0);
  }

 private:
  long call(long number, const Arguments& arguments) {
    if (number == SYS_userfaultfd && !conditions_.has_userfaultfd) return -EPERM;
    if (number != SYS_write) return shared_.injector.system_call(number, arguments);
    messages_.append(reinterpret_cast<const char*>(pointer_to(arguments[1])), arguments[2]);
    return arguments[2];
  }

  void take(const Step& step) {
    const bool had_struck = shared_.injector.has_struck();
    messages_.clear();
    try {
      actor_.take(step, shared_.steps_begun);
      if (!messages_.empty() && !actor_.was_refused() && !shared_.injector.has_struck()) {
        throw Mismatch("a healthy run printed a message");
      }
    } catch (const Failure& failure) {
      const bool is_struck_now = shared_.injector.has_struck() && !had_struck;
      if (!(is_struck_now && can_fail_a_call()) && !is_rightly_refused(failure)) throw;
      shared_.has_failed = true;
      react(step);
    }
    actor_.check_mappings();
  }

  [[nodiscard]] bool can_fail_a_call() const {
    const Trouble trouble = conditions_.fault.trouble;
    return trouble != Trouble::interruption && trouble != Trouble::short_transfer;
  }

  [[nodiscard]] bool is_rightly_refused(const Failure& failure) const {
    return failure.code().value() == EIO && shared_.injector.harm.may_refuse_commits;
  }

  void react(const Step& step) {
    if (conditions_.reaction == Reaction::crash) _exit(killed);
    try {
      const bool rolls_back = conditions_.reaction == Reaction::roll_back && actor_.is_mapped();
      actor_.take(rolls_back ? Step{Action::rollback} : step, shared_.steps_begun);
    } catch (const Failure& failure) {
      if (!is_rightly_refused(failure)) throw;
      close_as_advised();
    }
  }

  void close_as_advised() {
    try {
      actor_.take({Action::close_all}, 0);
    } catch (const Failure& failure) {
      if (!is_rightly_refused(failure)) throw;
    }
  }

  const Conditions& conditions_;
  Shared& shared_;
  Actor actor_;
  std::string messages_;
};

void make_file(const Scratch& folder, Model& model) {
  std::string bytes(first_length, '\0');
  for (std::size_t at = 0; at < bytes.size(); ++at) bytes[at] = static_cast<char>('a' + (at % 23));
  write_file(folder / Actor::first_name, bytes);
  model.write(0, bytes, main_thread);
  model.begin_commit();
  model.end_commit();
}

}  // namespace

Outcome play(const Script& script, const Conditions& conditions) {
  Script whole = script;
  whole.insert(whole.end(), {{Action::crash}, {Action::read}});
  const Scratch folder(conditions.folder);
  const auto shared = std::make_unique<Shared>(conditions.fault);
  make_file(folder, shared->model);

  int status = 0;
  do {
    const pid_t child = fork();
    if (child == 0) Life(conditions, folder, *shared).live(whole);
    if (waitpid(child, &status, 0) != child) throw Failure(errno, "fork");
  } while (WIFEXITED(status) && WEXITSTATUS(status) == killed);

  const Injector& injector = shared->injector;
  std::ostringstream mismatch;
  if (status != 0 || shared->mismatch[0] != '\0') {
    if (injector.has_struck()) {
      mismatch << "after " << conditions.fault << " (" << injector.struck_call() << "), ";
    }
    mismatch << "step " << shared->steps_begun << ' ' << whole[shared->steps_begun - 1] << ": "
             << (status != 0 ? strsignal(WTERMSIG(status)) : shared->mismatch.data());
  }
  return {mismatch.str(), injector.has_struck(), shared->has_failed};
}

}  // namespace snapshot::test
