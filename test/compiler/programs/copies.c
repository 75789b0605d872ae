/* Copies, moves and fills each short length, in the file and in other memory. */

#include <string.h>

#include "mapping.h"

enum { longest = 70, farthest = 20, row = 128 };

static const char* early_text = "written before any library's constructor has run";
static char early[row];

static void copy_early(int argc, char** argv, char** environment) {
  __builtin_memcpy(early, early_text, strlen(early_text) + (argc < 0));
}

__attribute__((used, section(".preinit_array"))) static typeof(copy_early)* first = copy_early;

/* Each write has a row to itself, in which it is the last. */
__attribute__((noinline)) static char* write_rows(char* at, const char* pattern) {
  for (size_t length = 0; length <= longest; ++length) {
    __builtin_memcpy(at + 1, pattern + length + 1, length);
    at += row;
    __builtin_memset(at + 1, 0x180 + (int)length, length);
    at += row;
    for (int shift = -farthest; shift <= farthest; ++shift) {
      __builtin_memmove(at + farthest + shift, at + farthest, length);
      at += row;
    }
  }
  return at;
}

int main(int argc, char** argv) {
  char* start = map_file(argv[1]);
  char* pattern = malloc(file_size);
  for (int i = 0; i < file_size; ++i) {
    pattern[i] = (char)(i % 251);
  }
  memcpy(start, pattern, file_size);
  commit(start);

  char* end = write_rows(start, pattern);
  write_rows(pattern + 2 * row, pattern);
  memcpy(end, pattern + 2 * row, end - start);
  memcpy(start + file_size - row, early, row);
  commit_and_crash(start);
}
