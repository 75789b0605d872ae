#include "forecast.h"

#include <fcntl.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "os/page_watcher.h"
#include "os/pmem.h"

namespace snapshot::command {
namespace {

// As the runtime reads it, whatever its letter case and the blanks round it.
std::string setting(const char* name) {
  const char* typed = std::getenv(name);
  std::string value = typed != nullptr ? typed : "";
  constexpr const char* blanks = " \t\n\v\f\r";
  value.erase(value.find_last_not_of(blanks) + 1).erase(0, value.find_first_not_of(blanks));
  std::ranges::transform(value, value.begin(), [](unsigned char c) { return std::tolower(c); });
  return value;
}

os::Medium medium_at(const os::Place& place) {
  os::File file;
  return os::medium_of(place.open(file, O_RDONLY).is_ok() ? file : place.folder());
}

}  // namespace

Choice engine_for(const os::Place& place) {
  const os::Medium medium = medium_at(place);
  const std::string media = setting("SNAPSHOT_MEDIA");
  if (media == "file") return {"file", "SNAPSHOT_MEDIA says so"};
  if (medium == os::Medium::dax) return {"pmem", "the file is on persistent memory (DAX)"};
  if (medium == os::Medium::memory) {
    return {"pmem", "the file is on tmpfs, which outlasts a kill but not a power cut"};
  }
  if (media == "pmem") {
    return {"pmem", "SNAPSHOT_MEDIA says so; on this file system each barrier is a slow flush"};
  }
  return {"file", "the file system is neither DAX nor tmpfs"};
}

Choice tracking() {
  const std::string mode = setting("SNAPSHOT_TRACKING");
  if (mode == "compiler" || mode == "pages" || mode == "verify") {
    return {mode, "SNAPSHOT_TRACKING says so"};
  }
  return {"auto",
          "by the compiler if recompiled code maps the file, and by pages if other code does"};
}

Choice page_tracking() {
  os::PageWatcher watcher;
  if (!watcher.open().is_ok()) return {"none", "/proc/self/pagemap cannot be opened"};
  if (watcher.can_protect()) {
    return {"written", "the kernel tells which pages were written since the last commit"};
  }
  return {"private",
          "a commit compares all pages ever written, since PAGEMAP_SCAN (Linux 6.7) or "
          "userfaultfd is missing or forbidden"};
}

}  // namespace snapshot::command
