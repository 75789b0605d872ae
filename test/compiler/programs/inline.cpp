// Two files that each have a copy of one inline function. The linker sees OTHER_FILE's first.

#include "mapping.h"

[[gnu::noinline]] inline void store(char* p) { *p = 'i'; }

using Store = void (*)(char*);
Store address_in_other_file();

#ifdef OTHER_FILE
Store address_in_other_file() { return store; }
#else
int main(int, char** argv) {
  char* start = map_file(argv[1]);
  store(start);
  const volatile Store here = store;
  REQUIRE(address_in_other_file() == here);
  commit_and_crash(start);
}
#endif
