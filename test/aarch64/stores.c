/* The kinds of store that only AArch64 has. Many leave gaps, which must stay as they are. */

#if defined(__aarch64__)
#include <arm_neon.h>
#include <arm_sve.h>

#include "../compiler/programs/mapping.h"

#define APART __attribute__((noinline))

int wanted[1000];

APART void neon(uint8_t* p) {
  const uint8x16x3_t three = {{vdupq_n_u8(1), vdupq_n_u8(2), vdupq_n_u8(3)}};
  const uint16x4x2_t two = {{vdup_n_u16(0x404), vdup_n_u16(0x505)}};
  vst3q_u8(p, three);
  vst1q_u8_x3(p + 100, three);
  vst2_lane_u16((uint16_t*)(p + 200), two, 2);
}

APART void sve(char* p, int seed) {
  const svint32_t lanes = svindex_s32(0, 1);
  const svbool_t all = svptrue_b32();
  const svbool_t some = svcmpne(all, svand_x(all, lanes, 3), seed);
  const svint32_t values = svdup_s32(0x01020304);
  *(svint32_t*)p = values;
  svst1(all, (int32_t*)(p + 1024), values);
  svst1(some, (int32_t*)(p + 2048), values);
  svst1h(some, (int16_t*)(p + 3072), values);
  svstnt1(some, (int32_t*)(p + 4096), values);
  svst3(some, (int32_t*)(p + 5120), svcreate3(values, values, values));
  svst1_scatter_index(some, (int32_t*)(p + 8192), svindex_s32(0, -3), values);
  svst1b_scatter_offset(some, (int8_t*)(p + 9216), svindex_u32(1, 5), values);
  svst1_scatter_offset(svptrue_pat_b64(SV_VL2), svindex_u64((uint64_t)p, 24), 10240, svdup_s64(-2));
}

/* The vectorizer makes masked and scattering stores of these. */
APART void loops(int* restrict p, int count) {
#pragma clang loop vectorize_width(4, scalable)
  for (int i = 0; i < count; ++i) {
    if (wanted[i]) {
      p[i] = i + 1;
    }
  }
#pragma clang loop vectorize_width(4, scalable)
  for (long i = 0; i < count; ++i) {
    p[2000 + (7 * i)] = wanted[i];
  }
#pragma clang loop vectorize_width(4, scalable)
  for (int i = 0; i < count; ++i) {
    p[10000 + i] = i;
  }
}

APART void set_if(long* p, long old, long value) {
  while (__builtin_arm_ldaex(p) == old && __builtin_arm_stlex(value, p) != 0) {
  }
}

APART void exclusives(long* p) {
  set_if(&p[0], p[0], 7);
  set_if(&p[2], 1, 8); /* It gives up. */
  do {
    (void)__builtin_arm_ldrex((__int128*)&p[4]);
  } while (__builtin_arm_strex(-3, (__int128*)&p[4]) != 0);
  __asm__("1: ldxr x0, %0; stxr w1, %1, %0; cbnz w1, 1b" : "+Q"(p[8]) : "r"(9L) : "x0", "x1");
}

APART void through_tag(char* p, size_t length) {
  char* tagged = (char*)((uintptr_t)p | (uintptr_t)0x5a << 56);
  *tagged = 1;
  __atomic_store_n((long*)(tagged + 16), 2, __ATOMIC_RELAXED);
  __builtin_memset(tagged + 100, 3, length);
}

int main(int argc, char** argv) {
  for (int i = 0; i < 1000; ++i) {
    wanted[i] = i % 7 < 3 ? -1 : 0;
  }
  char* start = map_file(argv[1]);
  neon((uint8_t*)start);
  exclusives((long*)(start + 1024));
  through_tag(start + 2048, 100 * argc);
  sve(start + 4096, argc);
  loops((int*)(start + 65536), 997 + argc);
  commit_and_crash(start);
}
#endif
