/* Each kind of store, in a page of its own. */

#include <emmintrin.h>
#include <stdarg.h>
#include <string.h>

#include "mapping.h"

int store_elsewhere(char* p);

/* Keeps the optimizer from knowing the lengths. */
volatile int hundred = 100;

struct record {
  long a, b, c;
};

static void scalars(void* page) {
  struct {
    char byte;
    long word;
    double real;
    unsigned low : 3, high : 20;
    volatile short flag;
  }* p = page;
  p->byte = 1;
  p->word = -2;
  p->real = 0.3;
  p->high = 4;
  p->flag = 5;
}

static void vectors(void* page) {
  __m128i* p = page;
  _mm_store_si128(p, _mm_set1_epi8(1));
  _mm_stream_si128(p + 2, _mm_set1_epi8(2));
  _mm_sfence();
}

static void atomics(void* page) {
  long* p = page;
  long expected = 0;
  __atomic_store_n(p, 1, __ATOMIC_RELEASE);
  __atomic_fetch_add(p + 2, 2, __ATOMIC_RELAXED);
  __atomic_exchange_n(p + 4, 3, __ATOMIC_SEQ_CST);
  REQUIRE(__atomic_compare_exchange_n(p + 6, &expected, 4, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
}

static void wide_atomics(void* page) {
  struct record* p = page;
  struct record value = {1, 2, 3};
  __atomic_store(p, &value, __ATOMIC_SEQ_CST);
  __atomic_load(p, p + 2, __ATOMIC_SEQ_CST);
  __atomic_exchange(p + 4, &value, p + 6, __ATOMIC_SEQ_CST);
  REQUIRE(!__atomic_compare_exchange(p, p + 8, &value, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));
}

static void copies(void* page) {
  char* p = page;
  memset(p, 1, hundred);
  memcpy(p + 200, p, hundred);
  memmove(p + 250, p + 200, hundred);
  memset(p + 400, 2, 40);
  *(struct record*)(p + 512) = *(struct record*)p;
}

static void copies_through_pointers(void* page) {
  void* (*volatile copy)(void*, const void*, size_t) = memcpy;
  void* (*volatile fill)(void*, int, size_t) = memset;
  copy(page, "copied", 7);
  fill((char*)page + 64, 1, 7);
}

static void assembly(void* page) {
  int* p = page;
  __asm__("movl $1, %0" : "=m"(p[0]));
  __asm__ volatile("lock addl $2, %0" : "+m"(p[4]) : : "memory");
}

static void loops(void* page) {
  int* p = page;
  const int n = hundred;
  for (int i = 0; i < n; ++i) {
    p[i] = i + 1;
  }
  for (int i = 0; i < n; ++i) {
    p[200 + p[i] * 7 % 300] += i;
  }
}

static void start_list(va_list* list, ...) {
  va_start(*list, list);
  __asm__ volatile("" : : : "memory"); /* Or the optimizer drops the pair. */
  va_end(*list);
}

/* The list's two offsets stay. Its two pointers differ from run to run. */
static void variable_arguments(void* page) {
  start_list(page, 1);
  memset((char*)page + 8, 0, 16);
}

__attribute__((optnone)) static void unoptimized(void* page) { *(int*)page = 1; }

static void in_another_file(void* page) { store_elsewhere(page); }

int main(int argc, char** argv) {
  void (*const kinds[])(void*) = {
      scalars,  vectors, atomics,     wide_atomics,       copies,         copies_through_pointers,
      assembly, loops,   unoptimized, variable_arguments, in_another_file};
  char* start = map_file(argv[1]);
  for (size_t i = 0; i < sizeof kinds / sizeof *kinds; ++i) {
    kinds[i](start + i * 4096);
  }
  memset(start + file_size / 2, 1, (size_t)hundred * 4000);

  int (*volatile sync)(void*, size_t, int) = msync;
  REQUIRE(sync(start, file_size, MS_SYNC) == 0);
  _exit(0);
}
