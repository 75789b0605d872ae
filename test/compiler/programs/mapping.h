/* What the programs share. Each takes the name of a file to make as its first argument. */
#pragma once

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { file_size = 1 << 20 };

#define REQUIRE(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort()))

#ifdef BACKGROUND
#include <snapshot/snapshot.h>

/* Changes every byte with no mark, so that a mark which is too wide shows in the file. */
__attribute__((annotate("snapshot_ignore"))) static void paint(volatile char* start) {
  for (int i = 0; i < file_size; ++i) {
    start[i] = (char)BACKGROUND;
  }
}
#endif

static inline char* map_file(const char* path) {
  const int fd = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
  REQUIRE(fd >= 0 && ftruncate(fd, file_size) == 0);
  void* start = mmap(NULL, file_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  REQUIRE(start != MAP_FAILED);
#ifdef BACKGROUND
  paint((char*)start);
#endif
  return (char*)start;
}

static inline void commit(void* start) {
#ifdef BACKGROUND /* Any other commit fills the gaps in a block that has many marks. */
  REQUIRE(snapshot_commit(start, SNAPSHOT_THREAD) == 0);
#else
  REQUIRE(msync(start, file_size, MS_SYNC) == 0);
#endif
}

/* An orderly end would look for what the marks had missed. */
static inline void commit_and_crash(void* start) {
  commit(start);
  _exit(0);
}
