// One thread keeps opening a file that another process writes, while the main thread forks children
// that outlive it.
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static atomic_int opens;
static atomic_bool is_over;

static void* keep_opening(void* path) {
  while (!is_over) {
    if (close(open(path, O_RDONLY)) != 0) {
      err(1, "open");
    }
    opens++;
  }
  return NULL;
}

int main(int argc, char** argv) {
  int lifeline[2];
  pthread_t thread = 0;
  if (argc != 2 || pipe(lifeline) != 0 || pthread_create(&thread, NULL, keep_opening, argv[1])) {
    errx(2, "usage: fork_while_opening FILE");
  }
  for (int child = 0; child < 30; child++) {
    for (int before = opens; opens == before;) {
      usleep(100);
    }
    if (fork() == 0) {
      char byte = 0;
      close(lifeline[1]);
      _exit((int)read(lifeline[0], &byte, 1));
    }
  }
  is_over = 1;
  return pthread_join(thread, NULL);
}
