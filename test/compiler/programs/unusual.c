/* Functions that an instrumenting pass can easily break. */

#include <asm/prctl.h>
#include <setjmp.h>
#include <string.h>
#include <sys/syscall.h>

#include "mapping.h"

int store_elsewhere(char* p);

static void through_segment(void) {
  static long words[2];
  REQUIRE(syscall(SYS_arch_prctl, ARCH_SET_GS, words) == 0);
  *(volatile long __seg_gs*)sizeof(long) = 5;
  REQUIRE(words[1] == 5);
}

__attribute__((naked)) static int naked(void) { __asm__("movl $7, %eax; ret"); }

static void chosen(char* p) { *p = 'i'; }

int resolved;
int* volatile where_resolved = &resolved;

void (*resolve(void))(char*) {
  *where_resolved = 1;
  return chosen;
}

void indirect(char* p) __attribute__((ifunc("resolve")));

__attribute__((noinline)) static int tail(char* p) {
  p[1] = 't';
  __attribute__((musttail)) return store_elsewhere(p);
}

__attribute__((noinline)) void* tail_copy(void* to, const void* from, size_t length) {
  void* (*const copy)(void*, const void*, size_t) = memcpy;
  __attribute__((musttail)) return copy(to, from, length);
}

/* The stack would overflow if these calls were not jumps. */
int count_down(char* p, int count) {
  if (count == 0) {
    return 0;
  }
  *p = (char)count;
  __attribute__((musttail)) return count_down(p, count - 1);
}

static void returns_twice(char* p) {
  static jmp_buf place;
  if (setjmp(place) == 0) {
    p[0] = 'j';
    longjmp(place, 1);
  }
  p[8] = 'k';
}

__attribute__((noinline)) static void computed_goto(char* p, int count) {
  static const void* const next[] = {&&done, &&again};
again:
  p[count] = 'g';
  goto* next[--count > 0];
done:;
}

int main(int argc, char** argv) {
  char* start = map_file(argv[1]);
  through_segment();
  REQUIRE(naked() == 7);
  indirect(start);
  REQUIRE(resolved);
  REQUIRE(tail(start + 64) == 'e');
  tail_copy(start + 128, "tail", 2 + argc);
  count_down(start + 192, 1000000);
  returns_twice(start + 256);
  computed_goto(start + 320, 10 * argc);
  commit_and_crash(start);
}
