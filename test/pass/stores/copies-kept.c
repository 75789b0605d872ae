// A copy that a later pass must see is marked in place, and says beforehand if it is long.
// RUN: %cc -O1 -flto %s | %check
// RUN: %cc -O1 -flto=thin %s | %check
// RUN: %cc -O1 -fsanitize=address %s | %check
// RUN: %cc -O1 -fsanitize=memory %s | %check
// RUN: %cc -O1 -fsanitize=thread %s | %check

// CHECK-LABEL: @move(
// CHECK: call void @__snapshot_will_write(
// CHECK: call {{.*}}memmove
// CHECK: call {{.*}}@__snapshot_store(
void move(char* to, const char* from, unsigned long n) { __builtin_memmove(to, from, n); }

// MemorySanitizer keeps the shadow of even such a function's writes.
// CHECK-LABEL: @unchecked(
// CHECK: call void @__snapshot_will_write(
// CHECK: call {{.*}}@__snapshot_store(
__attribute__((no_sanitize("memory"))) void unchecked(char* to, unsigned long n) {
  __builtin_memset(to, 0, n);
}
