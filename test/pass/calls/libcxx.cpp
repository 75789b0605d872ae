// What libc++ compiles of strings and algorithms is marked, and nothing escapes.
// RUN: %cxx -stdlib=libc++ -O1 %s | FileCheck %s
// REQUIRES: llvm-19

#include <algorithm>
#include <string>

extern "C" {

// CHECK-LABEL: @append(
// CHECK-NOT: __snapshot_lend(
// CHECK: call {{.*}}6appendEPKcm(
// CHECK: call void @__snapshot_store_libcxx_string(
// CHECK-NOT: __snapshot_lend(
void append(std::string& text, const std::string& more) { text += more; }

// CHECK-LABEL: @sort(
// CHECK-NOT: __snapshot_lend(
// CHECK: call {{.*}}@_ZNSt3__16__sortI
// CHECK: call {{.*}}@__snapshot_store(
// CHECK-NOT: __snapshot_lend(
void sort(int* first, int* last) { std::sort(first, last); }
}
