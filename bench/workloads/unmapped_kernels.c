#include "workloads/unmapped_kernels.h"

static void sort_by_byte(const uint32_t* from, uint32_t* to, size_t count, unsigned shift) {
  size_t next[257] = {0};
  for (size_t n = 0; n < count; ++n) {
    ++next[((from[n] >> shift) & 0xff) + 1];
  }
  for (size_t byte = 1; byte < 256; ++byte) {
    next[byte] += next[byte - 1];
  }
  for (size_t n = 0; n < count; ++n) {
    to[next[(from[n] >> shift) & 0xff]++] = from[n];
  }
}

void radix_sort(uint32_t* keys, uint32_t* spare, size_t count) {
  for (unsigned shift = 0; shift < 32; shift += 16) {
    sort_by_byte(keys, spare, count, shift);
    sort_by_byte(spare, keys, count, shift + 8);
  }
}

size_t count_distinct(const uint32_t* keys, size_t count, struct slot* table, unsigned bits) {
  size_t distinct = 0;
  for (size_t n = 0; n < count; ++n) {
    size_t at = (keys[n] * 0x9e3779b1U) >> (32 - bits);
    while (table[at].count != 0 && table[at].key != keys[n]) {
      at = (at + 1) & (((size_t)1 << bits) - 1);
    }
    table[at].key = keys[n];
    distinct += table[at].count++ == 0;
  }
  return distinct;
}
