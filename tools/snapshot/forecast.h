// How the runtime would manage a file, on this machine and with this process's settings.
#pragma once

#include <string>

#include "os/place.h"

namespace snapshot::command {

struct Choice {
  std::string name;
  std::string reason;
};

Choice engine_for(const os::Place& place);
Choice tracking();
// How written pages are found, wherever tracking needs them.
Choice page_tracking();

}  // namespace snapshot::command
