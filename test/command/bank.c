// bank transfer FILE COUNT [FAULT AT]: moves money between two accounts, with a commit each time.
// bank audit FILE: succeeds if none is missing, and prints the number of transfers.
//
// In transfer number AT, the program makes a mistake:
//   early    commits half-way
//   quit     ends half-way, with status 0
//   unseen   has the kernel write to the mapping, through a pointer in a struct
//   fail     ends with status 3
//   die      is killed
//   wait     prints its process id, and waits for its input to end

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

struct bank {
  long transfers;
  long from;
  char gap[8192];
  long to;
  long noise;
};

static void fill_unseen(struct bank* bank) {
  static const long noise = -1;
  const struct iovec from = {(void*)&noise, sizeof noise};
  const struct iovec to = {&bank->noise, sizeof noise};
  int ends[2];
  if (pipe(ends) != 0 || writev(ends[1], &from, 1) < 0) abort();
  syscall(SYS_readv, ends[0], &to, 1);
}

static void err_by(const char* fault, struct bank* bank) {
  if (strcmp(fault, "early") == 0) msync(bank, sizeof *bank, MS_SYNC);  // Too early.
  if (strcmp(fault, "quit") == 0) exit(0);
  if (strcmp(fault, "unseen") == 0) fill_unseen(bank);
  if (strcmp(fault, "fail") == 0) exit(3);
  if (strcmp(fault, "die") == 0) raise(SIGKILL);
  if (strcmp(fault, "wait") == 0) {
    printf("%d\n", getpid());
    fflush(stdout);
    getchar();
  }
}

int main(int argc, char** argv) {
  const int fd = open(argv[2], O_RDWR | O_CREAT, 0644);
  if (fd < 0 || ftruncate(fd, sizeof(struct bank)) != 0) return 2;
  struct bank* bank = mmap(NULL, sizeof *bank, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (bank == MAP_FAILED) return 2;

  if (strcmp(argv[1], "audit") == 0) {
    printf("%ld transfers, %ld missing\n", bank->transfers, -(bank->from + bank->to));
    return bank->from + bank->to != 0;
  }
  for (long number = 1; number <= atol(argv[3]); ++number) {
    bank->from -= 10;
    if (argc > 5 && number == atol(argv[5])) err_by(argv[4], bank);  // Inlined.
    bank->to += 10;
    bank->transfers += 1;
    if (msync(bank, sizeof *bank, MS_SYNC) != 0) return 2;  // In time.
  }
  return 0;
}
