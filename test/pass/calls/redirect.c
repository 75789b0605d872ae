// POSIX calls go to the runtime in every spelling, and so do pointers to them.
// RUN: %cc -O2 %s | %check
// RUN: %cc -O2 -D_FILE_OFFSET_BITS=64 -D_FORTIFY_SOURCE=2 %s | %check

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// CHECK: @commit = {{.*}} ptr @__snapshot_msync
int (*commit)(void*, size_t, int) = msync;
// CHECK: @copy = {{.*}} ptr @__snapshot_memcpy
void* (*copy)(void*, const void*, size_t) = memcpy;

// CHECK-LABEL: @load(
// CHECK: call {{.*}} @__snapshot_{{open|open64|__open64_2}}(
// CHECK: call {{.*}} @__snapshot_{{pread|pread64|__pread64_chk}}(
// CHECK: call {{.*}} @__snapshot_{{mmap|mmap64}}(
// CHECK: call {{.*}} @getpid(
void* load(const char* path, int flags, size_t length) {
  char header[16];
  const int fd = open(path, flags);
  if (pread(fd, header, length, 0) < 0) {
    return NULL;
  }
  char* start = mmap(NULL, length, PROT_WRITE, MAP_SHARED, fd, 0);
  return start + getpid();
}
