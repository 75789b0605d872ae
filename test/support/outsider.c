#include "outsider.h"

#include <sys/mman.h>

void* outsider_map(int fd, size_t length) {
  return mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

void outsider_fill(char* start, char byte, size_t length) {
  volatile char* bytes = start;  // Or the loop becomes memset, which the wrappers see.
  for (size_t i = 0; i < length; i++) {
    bytes[i] = byte;
  }
}

void outsider_fill_span(const struct Span* span, char byte) {
  outsider_fill(span->start, byte, span->length);
}
