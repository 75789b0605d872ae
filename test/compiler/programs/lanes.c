/* Vector stores that leave some of their lanes alone. */

#include <immintrin.h>

#include "mapping.h"

void scatter(int* p, int enabled);
void compress(int* p, int enabled);
void store_wide(char* p, long low, long high);

int wanted[1000];

__attribute__((noinline)) void store_where_wanted(int* restrict p, int count) {
  for (int i = 0; i < count; ++i) {
    if (wanted[i]) {
      p[i] = i;
    }
  }
}

int main(int argc, char** argv) {
  for (int i = 0; i < 1000; ++i) {
    wanted[i] = i % 7 < 3 ? -1 : 0;
  }
  char* start = map_file(argv[1]);
  store_where_wanted((int*)start, 998 + argc);
  _mm256_maskstore_epi32((int*)(start + 5000), _mm256_loadu_si256((void*)&wanted[argc]),
                         _mm256_set1_epi8(1));
  _mm_maskmoveu_si128(_mm_set1_epi8(2), _mm_loadu_si128((void*)&wanted[argc]), start + 6000);
  _mm_sfence();
  scatter((int*)(start + 7000), 0xd);
  compress((int*)(start + 8000), 0xa);
  store_wide(start + 9000, ~0xf0L, -1);
  commit_and_crash(start);
}
