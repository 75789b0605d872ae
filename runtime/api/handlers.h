// What the runtime does in place of the functions in abi/calls.def. A call that concerns no managed
// file is forwarded, and one that succeeds leaves errno alone. Where libc's function is a point at
// which a thread can be cancelled, so is the start of its handler, before it holds a lock.
#pragma once

#include <pthread.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <sys/uio.h>

#include <cstddef>
#include <cstdio>
#include <ctime>
#include <optional>

#include "api/call.h"
#include "api/writes.h"

namespace snapshot::api {

template <class Source>
void* fill(const Call<void*>& call, void* to, Source /*from*/, size_t size, size_t /*room*/ = 0) {
  will_write(to, size);
  void* result = call.forward();
  wrote(to, size);
  return result;
}

// mappings.cpp
void* mmap(const Call<void*>& call, void* at, size_t size, int protection, int flags, int fd,
           off_t offset);
int munmap(const Call<int>& call, void* at, size_t size);
void* mremap(const Call<void*>& call, void* at, size_t size, size_t new_size, int flags, void* to);
int mprotect(const Call<int>& call, void* at, size_t size, int protection);
int madvise(const Call<int>& call, void* at, size_t size, int advice);

// commits.cpp
int msync(const Call<int>& call, void* at, size_t size, int flags);
int fsync(const Call<int>& call, int fd);

// opening.cpp
int open(const Call<int>& call, const char* path, int flags, mode_t mode = 0);
int openat(const Call<int>& call, int folder, const char* path, int flags, mode_t mode = 0);
int creat(const Call<int>& call, const char* path, mode_t mode);
FILE* fopen(const Call<FILE*>& call, const char* path, const char* mode);

// closing.cpp
int close(const Call<int>& call, int fd);
int fclose(const Call<int>& call, FILE* stream);
int close_range(const Call<int>& call, unsigned first, unsigned last, int flags);
void closefrom(const Call<void>& call, int first);
int dup_onto(const Call<int>& call, int fd, int onto, int flags = 0);

// transfers.cpp. With no offset, these use the descriptor's.
using Offset = std::optional<off_t>;
ssize_t read(const Call<ssize_t>& call, int fd, void* to, size_t size, size_t room = SIZE_MAX);
ssize_t pread(const Call<ssize_t>& call, int fd, void* to, size_t size, Offset offset,
              size_t room = SIZE_MAX);
ssize_t readv(const Call<ssize_t>& call, int fd, const iovec* parts, int count, Offset offset = {});
ssize_t readv(const Call<ssize_t>& call, int fd, const iovec* parts, int count, off_t offset,
              int flags);
ssize_t write(const Call<ssize_t>& call, int fd, const void* from, size_t size, Offset offset = {});
ssize_t writev(const Call<ssize_t>& call, int fd, const iovec* parts, int count,
               Offset offset = {});
ssize_t writev(const Call<ssize_t>& call, int fd, const iovec* parts, int count, off_t offset,
               int flags);
ssize_t sendfile(const Call<ssize_t>& call, int to, int from, off_t* offset, size_t size);
ssize_t splice(const Call<ssize_t>& call, int from, off_t* from_at, int to, off_t* to_at,
               size_t size, unsigned flags);

// lengths.cpp
off_t lseek(const Call<off_t>& call, int fd, off_t offset, int whence);
int ftruncate(const Call<int>& call, int fd, off_t length);
int truncate(const Call<int>& call, const char* path, off_t length);
int fallocate(const Call<int>& call, int fd, int mode, off_t offset, off_t size);
int posix_fallocate(const Call<int>& call, int fd, off_t offset, off_t size);
int stat(const Call<int>& call, int fd, struct stat* to);
int stat(const Call<int>& call, const char* path, struct stat* to);
int fstatat(const Call<int>& call, int folder, const char* path, struct stat* to, int flags);
int statx(const Call<int>& call, int folder, const char* path, int flags, unsigned mask,
          struct statx* to);

// names.cpp
int rename(const Call<int>& call, const char* from, const char* to);
int renameat(const Call<int>& call, int from_folder, const char* from, int to_folder,
             const char* to, unsigned flags = 0);
int link(const Call<int>& call, const char* from, const char* to);
int linkat(const Call<int>& call, int from_folder, const char* from, int to_folder, const char* to,
           int flags);
int unlink(const Call<int>& call, const char* path);
int unlink(const Call<int>& call, int folder, const char* path, int flags);

// mutexes.cpp
int lock_managed_mutex(const Call<int>& call, pthread_mutex_t* mutex);
int unlock_managed_mutex(const Call<int>& call, pthread_mutex_t* mutex);

template <class... Deadline>
int lock_mutex(const Call<int>& call, pthread_mutex_t* mutex, Deadline... /*until*/) {
  return abi::may_be_managed(mutex) ? lock_managed_mutex(call, mutex) : call.forward();
}

inline int unlock_mutex(const Call<int>& call, pthread_mutex_t* mutex) {
  return abi::may_be_managed(mutex) ? unlock_managed_mutex(call, mutex) : call.forward();
}

// lifecycle.cpp
void exit_at_once(const Call<void>& call, int status);

}  // namespace snapshot::api
