#include "progress.h"

#include <unistd.h>

#include <cstdio>
#include <utility>

#include "report.h"

namespace snapshot::command {

using namespace std::chrono_literals;

Progress::Progress() : is_terminal_(isatty(STDERR_FILENO) != 0) {}

void Progress::update(const std::string& text) {
  if (Clock::now() < next_update_) return;
  next_update_ = Clock::now() + (is_terminal_ ? 100ms : 5s);
  if (!is_terminal_) return say(text);
  // The cursor goes back to the start, so that the program's own output overwrites the line.
  std::fprintf(stderr, "\33[Ksnapshot: %s\r", text.c_str());
  is_shown_ = true;
}

void Progress::clear() {
  if (std::exchange(is_shown_, false)) std::fputs("\33[K", stderr);
}

}  // namespace snapshot::command
