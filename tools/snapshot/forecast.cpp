#include "forecast.h"

#include <fcntl.h>

#include <cstdlib>

#include "base/text.h"
#include "os/page_watcher.h"
#include "os/pmem.h"

namespace snapshot::command {
namespace {

bool is_set_to(const char* name, std::string_view word) {
  const char* typed = std::getenv(name);
  return typed != nullptr && is_word(without_blanks(typed), word);
}

os::Medium medium_at(const os::Place& place) {
  os::File file;
  return os::medium_of(place.open(file, O_RDONLY).is_ok() ? file : place.folder());
}

}  // namespace

Choice engine_for(const os::Place& place) {
  const os::Medium medium = medium_at(place);
  if (is_set_to("SNAPSHOT_MEDIA", "file")) return {"file", "SNAPSHOT_MEDIA says so"};
  if (medium == os::Medium::dax) return {"pmem", "the file is on persistent memory (DAX)"};
  if (medium == os::Medium::memory) {
    return {"pmem", "the file is on tmpfs, which outlasts a kill but not a power cut"};
  }
  if (is_set_to("SNAPSHOT_MEDIA", "pmem")) {
    return {"pmem", "SNAPSHOT_MEDIA says so; on this file system each barrier is a slow flush"};
  }
  return {"file", "the file system is neither DAX nor tmpfs"};
}

Choice tracking() {
  for (const char* mode : {"compiler", "pages", "verify"}) {
    if (is_set_to("SNAPSHOT_TRACKING", mode)) return {mode, "SNAPSHOT_TRACKING says so"};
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
