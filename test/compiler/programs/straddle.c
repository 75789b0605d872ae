/* Writes ranges that begin in other memory, in the granule before the file's, and end in the file.
 */

#include <stdint.h>
#include <string.h>

#include "mapping.h"

enum { gap = 4096, lead = 4096 + gap };

__attribute__((noinline)) void count_up(long* to, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    to[i] = (long)i;
  }
}

__attribute__((noinline)) void store_far_apart(char* first) {
  *first = 'g';
  memcpy(first + 4095, "distant", sizeof "distant");
}

#ifdef WRAPPED
__attribute__((annotate("snapshot_ignore")))
#endif
void fill(char* to, size_t length) {
  memset(to, 'w', length);
}

int main(int argc, char** argv) {
  const size_t granule = (size_t)2 << 30;
  char* base = mmap(NULL, 3 * granule, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const int fd = open(argv[1], O_RDWR | O_CREAT, 0600);
  REQUIRE(base != MAP_FAILED && ftruncate(fd, file_size) == 0);
  char* start = base + 2 * granule - (uintptr_t)base % granule + gap;
  char* before = start - lead;
  REQUIRE(mprotect(before, lead, PROT_READ | PROT_WRITE) == 0);
  REQUIRE(mmap(start, file_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == start);
  commit(start);

  const size_t step = (size_t)argc * 1000;
  char* text = calloc(lead + 8 * step + 1, 1);
  memset(text, 't', lead + 8 * step);
  REQUIRE(stpcpy(before, text) > start);
  free(text);
  commit(start);
  REQUIRE(read(open("/dev/zero", O_RDONLY), before, lead + 7 * step) > 0);
  commit(start);
  fill(before, lead + 6 * step);
  commit(start);
  __asm__("lea %0, %%rax\n movb $'a', %c1(%%rax)"
          : "+m"(*(char(*)[lead + 10000]) before)
          : "i"(lead + 9999)
          : "rax");
  commit(start);
  count_up((long*)before, (lead + 4 * step) / sizeof(long));
  commit(start);
  memset(before, 'v', lead + 3 * step);
  commit(start);
  REQUIRE(fread(before, lead + 2 * step, 1, fopen("/dev/zero", "r")) == 1);
  commit(start);
  memset(before, 'c', lead + 100);
  commit(start);
  store_far_apart(start - gap - 1);
  commit_and_crash(start);
}
