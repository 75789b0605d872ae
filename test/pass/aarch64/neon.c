// NEON's stores of several vectors, and of one lane from each, are marked exactly.
// RUN: %arm -O1 -fno-discard-value-names %s | %check

#include <arm_neon.h>

// CHECK-LABEL: @interleaved(
// CHECK: call void @llvm.aarch64.neon.st3.
// CHECK: call {{.*}}@__snapshot_store(ptr %p, i64 48)
void interleaved(uint8_t* p, uint8x16x3_t v) { vst3q_u8(p, v); }

// CHECK-LABEL: @consecutive(
// CHECK: call {{.*}}@__snapshot_store(ptr %p, i64 32)
void consecutive(uint16_t* p, uint16x4x4_t v) { vst1_u16_x4(p, v); }

// CHECK-LABEL: @one_lane(
// CHECK: call {{.*}}@__snapshot_store(ptr %p, i64 8)
void one_lane(float* p, float32x4x2_t v) { vst2q_lane_f32(p, v, 3); }

// CHECK-LABEL: @only_read(
// CHECK-NOT: __snapshot_granules
uint8x16x2_t only_read(const uint8_t* p) {
  __builtin_arm_prefetch(p, 1, 0, 0, 1);
  return vld2q_u8(p);
}
