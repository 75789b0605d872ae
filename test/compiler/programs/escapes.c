/* Hands the mapping to other code, in the way that its second argument names. */

#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>

#include "mapping.h"

int store_elsewhere(char* p);
void store_and_call(char* p, void (*then)(void*));

__attribute__((annotate("snapshot_ignore"))) static void store_unmarked(char* p) { *p = 'o'; }

static void scan(const char* text, const char* format, ...) {
  va_list targets;
  va_start(targets, format);
  REQUIRE(vsscanf(text, format, targets) == 2);
  va_end(targets);
}

int main(int argc, char** argv) {
  char* start = map_file(argv[1]);
  commit(start);
  if (strcmp(argv[2], "direct") == 0) {
    store_elsewhere(start);
  } else if (strcmp(argv[2], "pointer") == 0) {
    char* (*volatile copy)(char*, const char*) = strcpy;
    copy(start, "pointer");
  } else if (strcmp(argv[2], "commit-inside") == 0) {
    store_and_call(start, commit_and_crash);
  } else if (strcmp(argv[2], "opted-out") == 0) {
    store_unmarked(start);
  } else if (strcmp(argv[2], "va-list") == 0) {
    char first[2];
    scan("a % b c", "%1s %% %*s %1s", first, start);
  } else if (strcmp(argv[2], "sum") == 0) {
    syscall(SYS_getcwd, (long)start + argc, 4096);
  } else {
    syscall(SYS_getcwd, (long)start, 4096);
  }
  commit_and_crash(start);
}
