// A modification time that the program sets stays, although its earlier stores reach the file
// later.

#include <sys/stat.h>

#include "api/files.h"
#include "api/handlers.h"

namespace snapshot::api {
namespace {

// `times` is null if the call always sets the time of modification.
int setting_times(const Call<int>& call, Found found, const timespec* times = nullptr) {
  if (!found || found.seat->is_inherited || track::this_thread.is_in_runtime) return call.forward();
  with_file(found, [](region::LockedRegion& locked) {
    locked->try_to_wake();  // Or the new time would cost the file its timeline.
    locked->engine().data().times().before_setting();
    return Status::ok();
  });
  const int result = call.forward();
  const bool was_set = result == 0 && (times == nullptr || times[1].tv_nsec != UTIME_OMIT);
  // The call has done its work whatever happens here, and a failure has its message.
  with_file(found, [&](region::LockedRegion& locked) {
    locked->engine().data().times().after_setting(was_set);
    return was_set ? locked->committer().note_time_was_set() : Status::ok();
  });
  return result;
}

}  // namespace

int futimens(const Call<int>& call, int fd, const timespec* times) {
  return setting_times(call, find_file(fd), times);
}

int utimensat(const Call<int>& call, int folder, const char* path, const timespec* times,
              int flags) {
  return setting_times(call, find_file({folder, path}, flags), times);
}

int futimes(const Call<int>& call, int fd, const void* /*times*/) {
  return setting_times(call, find_file(fd));
}

int futimesat(const Call<int>& call, int folder, const char* path, const void* /*times*/) {
  return setting_times(call, path == nullptr ? find_file(folder) : find_file({folder, path}, 0));
}

int utimes(const Call<int>& call, const char* path, const void* /*times*/) {
  return setting_times(call, find_file({AT_FDCWD, path}, 0));
}

int lutimes(const Call<int>& call, const char* path, const void* /*times*/) {
  return setting_times(call, find_file({AT_FDCWD, path}, AT_SYMLINK_NOFOLLOW));
}

}  // namespace snapshot::api
