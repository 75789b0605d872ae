// Writes to the file named by $DATA before main and after it. It is built as a program and as a
// library. With $CRASH set, it is killed after its last commit.
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static char* next;
static char* start;

static void append(const char* text) { next = mempcpy(next, text, strlen(text)); }

static void commit(void) {
  if (msync(start, 1, MS_SYNC) != 0) {
    err(1, "msync");
  }
}

static void exit_handler(void) { append("handler "); }

__attribute__((constructor(101))) static void construct(void) {
  int fd = open(getenv("DATA"), O_RDWR);
  start = next = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (start == MAP_FAILED) {
    err(1, "mmap");
  }
  append("constructor ");
  commit();
  atexit(exit_handler);
}

__attribute__((destructor(101))) static void destruct(void) {
  append("destructor ");
  commit();
  append("uncommitted");
  if (getenv("CRASH")) {
    raise(SIGKILL);
  }
}

int main(void) { return 0; }
