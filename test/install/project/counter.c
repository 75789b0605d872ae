// Keeps the number of the last commit in every word of a file.
//
//   counter count FILE   commits for ever, printing each number
//   counter crash FILE   commits once, and dies half-way through the next update
//   counter read FILE    prints the number, or "torn"
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// Unused, but each way of building must find it.
#include <snapshot/snapshot.h>

#include "fill.h"

enum { word_count = 4096, length = word_count * sizeof(long) };

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const int fd = open(argv[2], O_RDWR | O_CREAT, 0644);
  if (fd < 0 || ftruncate(fd, length) != 0) return 1;
  long* words = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (words == MAP_FAILED) return 1;

  if (strcmp(argv[1], "read") == 0) {
    const int whole = memcmp(words, words + 1, length - sizeof(long)) == 0;
    return (whole ? printf("%ld\n", words[0]) : puts("torn")) < 0;
  }
  for (;;) {
    printf("%ld\n", words[0]);
    fflush(stdout);
    fill(words, word_count, words[0] + 1);
    if (msync(words, length, MS_SYNC) != 0) return 1;
    if (strcmp(argv[1], "crash") == 0) {
      fill(words, word_count / 2, words[0] + 1);
      raise(SIGKILL);
    }
  }
}
