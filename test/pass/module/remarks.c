// -Rpass=snapshot says what was marked, what was skipped, and why.
// RUN: %cc -O1 -Rpass=snapshot -fno-caret-diagnostics %s 2>&1 >/dev/null | FileCheck %s
// RUN: %cc -O1 %s 2>&1 >/dev/null | count 0

int global;
void unknown(int* p);

void writes(int* p) {
  // CHECK: remarks.c:[[@LINE+1]]:{{.*}} remark: marked store [-Rpass=snapshot]
  *p = 1;
  // CHECK: remarks.c:[[@LINE+1]]:{{.*}} remark: skipped store: it cannot reach a mapping
  global = 2;
  // CHECK: remarks.c:[[@LINE+1]]:{{.*}} remark: checked the pointers passed to unknown
  unknown(p);
}

void fills(int* p, int n) {
  for (int i = 0; i < n; ++i) {
    // CHECK: remarks.c:[[@LINE+1]]:{{.*}} remark: moved the mark to the end of the loop
    p[i] = i;
  }
}
