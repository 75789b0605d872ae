/* Maps the file far inside a reservation, and reaches it by an offset from the reservation's start.
 */

#include "mapping.h"

__attribute__((noinline)) void store_at(char* base, const size_t* offsets, int count) {
  for (int i = 0; i < count; ++i) {
    base[offsets[i]] = 'r';
  }
}

int main(int argc, char** argv) {
  const size_t far = (size_t)8 << 30;
  char* base = mmap(NULL, 2 * far, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const int fd = open(argv[1], O_RDWR | O_CREAT, 0600);
  REQUIRE(base != MAP_FAILED && ftruncate(fd, file_size) == 0);
  REQUIRE(mmap(base + far, file_size, PROT_WRITE | PROT_READ, MAP_SHARED | MAP_FIXED, fd, 0) ==
          base + far);
  const size_t offsets[] = {far + 5, far + 5000};
  store_at(base, offsets, argc);
  commit_and_crash(base + far);
}
