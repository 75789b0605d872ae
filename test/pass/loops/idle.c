// Of a loop that spends its time in inner loops with no checks, only those with checks are copied.
// RUN: %cc -O2 -fno-discard-value-names %s | FileCheck %s

// CHECK-NOT:  unchecked{{.*}} = {{.*}}xor
// CHECK:      store i16 {{.*}}.unchecked
// CHECK-NOT:  unchecked{{.*}} = {{.*}}xor
// CHECK:      call {{.*}}@__snapshot_store(
// CHECK-NOT:  unchecked{{.*}} = {{.*}}xor
void scatter(short* to, const int* from, int rounds, int count) {
  for (int round = 0; round < rounds; ++round) {
    int hash = round;
#pragma clang loop unroll_count(16)
    for (int i = 0; i < count; ++i) {
      hash = hash * 31 ^ from[i];
    }
    for (int i = 0; i < count; ++i) {
      to[from[i]] = (short)hash;
    }
  }
}
