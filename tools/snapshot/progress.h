// Shows that a long job is getting on.
#pragma once

#include <string>

#include "process.h"

namespace snapshot::command {

// On a terminal, one line that is rewritten. Elsewhere, a new line now and then.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  // Does nothing if the last update was a moment ago.
  void update(const std::string& text);
  // Makes way for other output.
  void clear();

 private:
  bool is_terminal_;
  bool is_shown_ = false;
  Clock::time_point next_update_;
};

}  // namespace snapshot::command
