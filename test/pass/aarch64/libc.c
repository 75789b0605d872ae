// Sizes and numbers are those of the processor that the program is for, and not the compiler's.
// RUN: %arm -O1 -fno-discard-value-names %s | FileCheck %s

int pthread_mutex_init(void* mutex, const void* attributes);
long syscall(long number, ...);

// CHECK-LABEL: @mutex(
// CHECK: @__snapshot_store(ptr %p, i64 48)
void mutex(void* p) { pthread_mutex_init(p, 0); }

// CHECK-LABEL: @list(
// CHECK: @__snapshot_store(ptr %p, i64 32)
void list(__builtin_va_list* p, ...) { __builtin_va_start(*p, p); }

// CHECK-LABEL: @wake(
// CHECK-NOT: @__snapshot_lend(
void wake(int* p) { syscall(98, p, 1, 1); }

// That is x86-64's number for futex.
// CHECK-LABEL: @accept(
// CHECK: @__snapshot_lend(
void accept(int* p) { syscall(202, p, 1, 1); }
