#include "fill.h"

void fill(long* words, size_t count, long value) {
  for (size_t i = 0; i < count; i++) words[i] = value;
}
