/* Another file or library, built with or without the pass. */

int store_elsewhere(char* p) { return *p = 'e'; }

void store_and_call(char* p, void (*then)(void*)) {
  *p = 'c';
  then(p);
}
