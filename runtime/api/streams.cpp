// Every stream of a file reads, writes, seeks and closes through the functions here, however and
// whenever it was opened. They leave the stream to glibc unless its file is managed.

#include "api/streams.h"

#include <pthread.h>
#include <stdio_ext.h>

#include <atomic>
#include <cerrno>
#include <utility>

#include "api/bystanders.h"
#include "api/closing.h"
#include "api/files.h"
#include "api/handlers.h"
#include "api/stream_mode.h"
#include "api/transfers.h"
#include "os/stream_tables.h"
#include "user/report.h"

// glibc's list of the open streams, which no header declares.
#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] void _IO_list_lock();
[[gnu::weak]] void _IO_list_unlock();
[[gnu::weak]] void _IO_list_resetlock();
[[gnu::weak]] FILE* _IO_iter_begin();
}
#pragma GCC visibility pop

namespace snapshot::api {
namespace {

constinit os::StreamCalls glibc{};
constinit bool is_routed = false;
constinit std::atomic<bool> is_left_alone = false;

bool is_of_managed_file(FILE* stream) { return !is_left_alone && may_be_managed(stream->_fileno); }

ssize_t read_stream(FILE* stream, void* to, ssize_t size) {
  if (!is_of_managed_file(stream)) return glibc.read(stream, to, size);
  const iovec part = {to, static_cast<size_t>(size)};
  std::uint64_t count = 0;
  const auto status = read_managed({.fd = stream->_fileno, .parts = {&part, 1}}, count);
  if (!status) return glibc.read(stream, to, size);
  wrote(to, count);
  return result_of<ssize_t>(*status, count);
}

ssize_t fail_to_write(FILE* stream, Status status, ssize_t written) {
  errno = status.code();
  stream->_flags |= _IO_ERR_SEEN;
  return written;
}

[[gnu::noinline]] ssize_t write_carefully(FILE* stream, const void* from, ssize_t size) {
  const int fd = stream->_fileno;
  if (!may_be_managed(fd)) {
    if (const Status status = check_no_other_writer(fd); !status.is_ok()) {
      return fail_to_write(stream, status, 0);
    }
    if (!may_be_managed(fd)) return glibc.write(stream, from, size);
  }
  for (ssize_t written = 0; written < size;) {
    const iovec rest = {pointer_to(address_of(from) + written),
                        static_cast<size_t>(size - written)};
    std::uint64_t count = 0;
    const auto status = write_managed({.fd = fd, .parts = {&rest, 1}}, count);
    if (!status) return written + glibc.write(stream, rest.iov_base, size - written);
    if (!status->is_ok()) return fail_to_write(stream, *status, written);
    written += static_cast<ssize_t>(count);
    if (stream->_offset >= 0) stream->_offset += static_cast<off_t>(count);
  }
  return size;
}

ssize_t write_stream(FILE* stream, const void* from, ssize_t size) {
  const bool is_plain = is_known_bystander(stream->_fileno) || is_left_alone;
  return (is_plain ? glibc.write : write_carefully)(stream, from, size);
}

off_t seek_stream(FILE* stream, off_t offset, int whence) {
  const auto forward = [&] { return glibc.seek(stream, offset, whence); };
  if (whence != SEEK_END || !is_of_managed_file(stream)) return forward();
  return lseek({forward, false, nullptr}, stream->_fileno, offset, whence);
}

// The stream has been flushed by now, so its bytes are in the last commit.
int close_stream(FILE* stream) {
  const auto forward = [&] { return glibc.close(stream); };
  return close({forward, false, nullptr}, stream->_fileno);
}

int stat_stream(FILE* stream, void* to) {
  const auto forward = [&] { return glibc.stat(stream, to); };
  if (is_left_alone) return forward();
  return stat({forward, false, nullptr}, stream->_fileno, static_cast<struct stat*>(to));
}

// fflush(NULL) holds the lock of the list of streams while it waits for a managed file's. fork
// takes the same two, so it must take them in that order, and not the list's last as glibc does.
[[gnu::tls_model("initial-exec")]] constinit thread_local bool holds_list = false;

void lock_list_for_fork() {
  holds_list = region::is_any_managed() && !track::this_thread.is_in_runtime;
  if (holds_list) _IO_list_lock();
}

void unlock_list_in_parent() {
  if (std::exchange(holds_list, false)) _IO_list_unlock();
}

void unlock_list_in_child() {
  if (std::exchange(holds_list, false)) _IO_list_resetlock();
}

// This follows the library's first constructor, so at a fork its handler precedes that one's.
[[gnu::constructor(102)]] void route_streams() {
  glibc = os::glibc_stream_calls();
  is_routed =
      _IO_list_lock != nullptr && _IO_list_unlock != nullptr && _IO_list_resetlock != nullptr &&
      _IO_iter_begin != nullptr &&
      os::replace_stream_calls({read_stream, write_stream, seek_stream, close_stream, stat_stream});
  if (is_routed) pthread_atfork(lock_list_for_fork, unlock_list_in_parent, unlock_list_in_child);
}

}  // namespace

void warn_unless_streams_are_routed() {
  static std::atomic<bool> has_warned = false;
  // Another library's constructor may map a file before this library's have run.
  if (is_routed || glibc == os::StreamCalls{} || has_warned.exchange(true)) return;
  user::say(
      "this C library's stdio is not one that Snapshot knows, so streams do not see managed "
      "files as their mappings do; use read and write on such files");
}

void leave_streams_alone() { is_left_alone = true; }

void flush_managed_streams() {
  if (!is_routed || is_left_alone || !region::is_any_managed() || !region::owns_regions() ||
      track::this_thread.is_in_runtime)
    return;
  _IO_list_lock();
  for (FILE* stream = _IO_iter_begin(); stream != nullptr; stream = stream->_chain) {
    // A thread that waits for input holds its stream's lock, but that stream is of no managed file.
    if (!find_file(stream->_fileno)) continue;
    // A thread that is in the middle of a call lets go soon. One that does not is not waited for.
    constexpr int longest_wait = 200;  // In milliseconds.
    for (int waited = 0; ftrylockfile(stream) != 0 && waited < longest_wait; ++waited) os::sleep(1);
    if (__fpending(stream) != 0) fflush_unlocked(stream);
  }
}

FILE* fdopen(const Call<FILE*>& call, int /*fd*/, const char*& mode) {
  begin_descriptor_era();  // The descriptor may have come by a route that Snapshot does not see.
  const StreamMode plain_mode(mode);
  mode = plain_mode.text();
  return call.forward();
}

int pclose(const Call<int>& call, FILE* /*stream*/) {
  const int status = call.forward();
  begin_descriptor_era();
  return status;
}

int fclose(const Call<int>& call, FILE* stream) {
  if (is_routed || !region::is_any_managed()) return call.forward();
  return closing(call, stream->_fileno);
}

}  // namespace snapshot::api
