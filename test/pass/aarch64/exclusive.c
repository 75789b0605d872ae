// An exclusive pair is announced before its load, so that nothing comes between the two.
// RUN: %arm -O1 -fno-discard-value-names %s | %check

// CHECK-LABEL: @add(
// CHECK: call {{.*}}@__snapshot_atomic_end(
// CHECK: call {{.*}}@__snapshot_atomic_begin(ptr %p, i64 4)
// CHECK: @llvm.aarch64.ldxr.
// CHECK-NOT: {{store|br}}
// CHECK: @llvm.aarch64.stlxr.
// CHECK: [[WRITTEN:%.+]] = select i1 %{{.+}}, i64 4, i64 0
// CHECK: call {{.*}}@__snapshot_store(ptr %p, i64 [[WRITTEN]])
// CHECK-COUNT-2: call {{.*}}@__snapshot_atomic_end(
void add(int* p) {
  while (__builtin_arm_stlex(__builtin_arm_ldrex(p) + 1, p) != 0) {
  }
}

// The announcement is withdrawn though no store follows.
// CHECK-LABEL: @give_up(
// CHECK: call {{.*}}@__snapshot_atomic_end(
// CHECK: call {{.*}}@__snapshot_atomic_begin(ptr %p, i64 16)
// CHECK: @llvm.aarch64.ldxp(
// CHECK: call {{.*}}@__snapshot_atomic_end(
// CHECK: ret
__int128 give_up(__int128* p) { return __builtin_arm_ldrex(p); }

// CHECK-LABEL: @in_assembly(
// CHECK: call {{.*}}@__snapshot_atomic_begin(ptr %p, i64 8)
// CHECK: ldxr
// CHECK: call {{.*}}@__snapshot_atomic_end(ptr %p, i64 8,
void in_assembly(long* p) {
  __asm__("1: ldxr x0, %0; stxr w1, x0, %0; cbnz w1, 1b" : "+Q"(*p) : : "x0", "x1");
}

// x86's word for an atomic instruction means nothing here.
// CHECK-LABEL: @plain_assembly(
// CHECK: call {{.*}}@__snapshot_store(ptr %p, i64 8)
void plain_assembly(long* p) { __asm__("str xzr, %0 // unlock" : "=Q"(*p)); }
