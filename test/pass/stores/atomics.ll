; An atomic write is announced before it happens. A load is not.
; RUN: %instrument %s | %check

; CHECK-LABEL: @store(
; CHECK:      [[TOKEN:%.+]] = call i64 @__snapshot_atomic_begin(ptr %p, i64 4)
; CHECK-NEXT: store atomic
; CHECK-NEXT: call {{.*}}@__snapshot_atomic_end(ptr %p, i64 4, i64 [[TOKEN]])
define void @store(ptr %p) {
  %old = load atomic i32, ptr %p seq_cst, align 4
  store atomic i32 %old, ptr %p release, align 4
  ret void
}

; CHECK-LABEL: @add(
; CHECK:      call {{.*}}@__snapshot_atomic_begin(ptr %p, i64 8)
; CHECK-NEXT: atomicrmw
; CHECK-NEXT: call {{.*}}@__snapshot_atomic_end(ptr %p, i64 8,
define i64 @add(ptr %p) {
  %old = atomicrmw add ptr %p, i64 1 monotonic
  ret i64 %old
}

; A swap that fails writes nothing.
; CHECK-LABEL: @swap(
; CHECK:      call {{.*}}@__snapshot_atomic_begin(ptr %p, i64 16)
; CHECK-NEXT: [[RESULT:%.+]] = cmpxchg
; CHECK-NEXT: [[DONE:%.+]] = extractvalue { i128, i1 } [[RESULT]], 1
; CHECK-NEXT: [[LENGTH:%.+]] = select i1 [[DONE]], i64 16, i64 0
; CHECK-NEXT: call {{.*}}@__snapshot_atomic_end(ptr %p, i64 [[LENGTH]],
define void @swap(ptr %p) {
  %result = cmpxchg ptr %p, i128 0, i128 1 seq_cst seq_cst
  ret void
}
