#include "user/report.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "base/heap.h"
#include "os/process.h"

namespace snapshot::user {
namespace {

// Room for two paths. It is too much for the stack of a signal handler, or for static TLS.
using Text = std::array<char, 3 * PATH_MAX>;

struct Buffers {
  Text last_error;
  Text line;
};

pthread_key_t buffers_key;

// Set once descriptor 2 has turned out to be something other than a place for messages.
std::atomic<bool> is_muted = false;

Buffers* own_buffers() {
  auto* buffers = static_cast<Buffers*>(pthread_getspecific(buffers_key));
  if (buffers == nullptr) {
    buffers = make<Buffers>().release();
    pthread_setspecific(buffers_key, buffers);
  }
  return buffers;
}

}  // namespace

void prepare_reports() {
  pthread_key_create(&buffers_key, [](void* buffers) { deallocate(buffers, sizeof(Buffers)); });
  struct stat info{};
  is_muted = os::stat(STDERR_FILENO, info).code() == EBADF;
}

void keep_messages_out_of(os::FileId id) {
  struct stat info{};
  if (os::stat(STDERR_FILENO, info).is_ok() && os::FileId::of(info) == id) is_muted = true;
}

void say(const char* format, ...) {
  constexpr std::string_view prefix = "snapshot: ";
  if (is_muted) return;
  const os::SignalBlock block;
  Buffers* buffers = own_buffers();
  if (buffers == nullptr) return os::print_error("snapshot: cannot allocate memory\n");
  Text& line = buffers->line;
  prefix.copy(line.data(), prefix.size());
  std::va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(&line[prefix.size()], line.size() - prefix.size(), format, arguments);
  va_end(arguments);

  const std::size_t size = std::strlen(line.data());
  std::replace_if(line.data(), &line[size], [](unsigned char c) { return c < ' '; }, '?');
  line[size] = '\n';
  os::print_error({line.data(), size + 1});
}

Status report(const char* file, const char* log, Status status, const char* cure) {
  if (status.is_ok() || status.is_quiet()) return status;
  Buffers* buffers = own_buffers();
  if (buffers == nullptr) {
    say("%s: %s", file, strerrordesc_np(status.code()));
  } else {
    status.describe(log, buffers->line);
    std::snprintf(buffers->last_error.data(), sizeof(Text), "%.*s: %.*s%s%s", PATH_MAX, file,
                  PATH_MAX + 512, buffers->line.data(), cure[0] != '\0' ? "; " : "", cure);
    say("%s", buffers->last_error.data());
  }
  return status.quietly();
}

void set_last_error(const char* text) {
  if (text[0] == '\0' && last_error()[0] == '\0') return;  // Bindings clear it before each call.
  if (Buffers* buffers = own_buffers()) {
    std::snprintf(buffers->last_error.data(), sizeof(Text), "%s", text);
  }
}

const char* last_error() {
  const auto* buffers = static_cast<const Buffers*>(pthread_getspecific(buffers_key));
  return buffers == nullptr ? "" : buffers->last_error.data();
}

}  // namespace snapshot::user
