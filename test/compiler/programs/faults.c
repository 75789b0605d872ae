/* Makes the fault that its second argument names, for another checker to find. */

#include <limits.h>
#include <string.h>

#include "mapping.h"

volatile int nine = 9;

int main(int argc, char** argv) {
  char* start = map_file(argv[1]);
  char small[8] = "";
  if (strcmp(argv[2], "store") == 0) {
    volatile char* block = malloc(nine);
    block[nine] = 1;
  } else if (strcmp(argv[2], "sum") == 0) {
    *(int*)start = INT_MAX + nine;
  } else if (strcmp(argv[2], "copy") == 0) {
    memcpy(small, start, nine);
  } else {
    /* glibc checks read() only for gcc, so this is the call that its header would make. */
    ssize_t __read_chk(int fd, void* to, size_t length, size_t room);
    __read_chk(open("/dev/zero", O_RDONLY), small, nine, sizeof small);
  }
  return puts(small);
}
