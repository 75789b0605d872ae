// A store is marked once: at any level, for LTO, with the plugin given twice, and compiled again.
// RUN: %cc -O0 %s | %check
// RUN: %cc -O1 %s | %check
// RUN: %cc -O3 %s | %check
// RUN: %cc -Oz %s | %check
// RUN: %cc -O0 -flto=thin %s | %check
// RUN: %cc -O2 -flto %s | %check
// RUN: %cc -O2 -flto=thin %s | %check
// RUN: %cc -O2 -fpass-plugin=%plugin %s | %check
// RUN: %cc -O2 %s | %cc -O2 -x ir - | %check

// CHECK-LABEL: @usual(
// CHECK: call {{.*}}@__snapshot_store(ptr {{.*}}, i64 4)
void usual(int* p) { *p = 1; }

// CHECK-LABEL: @unoptimized(
// CHECK: call {{.*}}@__snapshot_store(ptr {{.*}}, i64 2)
__attribute__((optnone)) void unoptimized(short* p) { *p = 1; }
