/* The C half of the workloads that touch no mapping. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `spare` has room for `count` keys. */
void radix_sort(uint32_t* keys, uint32_t* spare, size_t count);

struct slot {
  uint32_t key;
  uint32_t count;
};

/* Counts the keys in a zeroed table of 2^bits slots, and returns how many are distinct. */
size_t count_distinct(const uint32_t* keys, size_t count, struct slot* table, unsigned bits);

#ifdef __cplusplus
}
#endif
