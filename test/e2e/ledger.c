// A program that knows only open, mmap and msync. Its file's bytes follow from the number of its
// last commit, so that a torn file shows.
//
//   ledger write FILE   commits for ever, and prints each commit's number
//   ledger check FILE   prints the number of the commit in the file, or "torn"
#include <err.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { entry_count = 31, width = 96 };

// Each member is written by another kind of store.
struct Entry {
  uint64_t dense[width];
  uint32_t conditional[width];
  uint16_t scattered[width];
  _Atomic uint64_t atomic;
  double real;
  char filled[301];
  char copied[203];
};

struct Ledger {
  struct Entry entries[entry_count];
  uint64_t commit;
};

static void write_entry(struct Entry* entry, uint64_t commit) {
  for (size_t i = 0; i < width; i++) {
    entry->dense[i] = commit * (i + 1);
  }
  for (size_t i = 0; i < width; i++) {
    if (entry->dense[i] % 2 == 1) {
      entry->conditional[i] = (uint32_t)commit;
    }
  }
  for (size_t i = 0; i < width; i++) {
    if (entry->dense[i] % 2 == 0) {
      entry->conditional[i] = (uint32_t)(commit * 3);
    }
  }
  for (size_t i = 0; i < width; i++) {
    entry->scattered[(i * 37 + commit) % width] = (uint16_t)(commit * i);
  }
  atomic_fetch_add(&entry->atomic, commit - entry->atomic);
  entry->real = (double)commit;
  memset(entry->filled, (char)commit, sizeof entry->filled);
  memcpy(entry->copied, entry->dense, sizeof entry->copied);
}

static void write_for_ever(struct Ledger* ledger) {
  for (;;) {
    printf("%lu\n", ledger->commit);
    fflush(stdout);
    uint64_t commit = ++ledger->commit;
    write_entry(&ledger->entries[commit % entry_count], commit);
    if (msync(ledger, sizeof *ledger, MS_SYNC) != 0) {
      err(1, "msync");
    }
  }
}

static void check(const struct Ledger* ledger) {
  static struct Ledger expected;
  uint64_t last = expected.commit = ledger->commit;
  for (uint64_t age = 0; age < entry_count && age < last; age++) {
    write_entry(&expected.entries[(last - age) % entry_count], last - age);
  }
  if (memcmp((const char*)ledger, (const char*)&expected, sizeof expected) == 0) {
    printf("%lu\n", last);
  } else {
    puts("torn");
  }
}

int main(int argc, char** argv) {
  if (argc != 3) {
    errx(2, "usage: ledger write|check FILE");
  }
  int fd = open(argv[2], O_RDWR | O_CREAT, 0644);
  if (fd < 0 || (lseek(fd, 0, SEEK_END) == 0 && ftruncate(fd, sizeof(struct Ledger)) != 0)) {
    err(1, "%s", argv[2]);
  }
  int writes = strcmp(argv[1], "write") == 0;
  int protection = writes ? PROT_READ | PROT_WRITE : PROT_READ;
  struct Ledger* ledger = mmap(NULL, sizeof *ledger, protection, MAP_SHARED, fd, 0);
  if (ledger == MAP_FAILED) {
    err(1, "mmap");
  }
  if (writes) {
    write_for_ever(ledger);
  }
  check(ledger);
  return 0;
}
