; A loop of scalable stores gets a version with no checks, and what only the vectorizer or another
; language makes of scalable vectors is marked too.
; RUN: opt -load-pass-plugin=%plugin -passes=snapshot -S %s | %check

target triple = "aarch64-linux-gnu"

; CHECK-LABEL: @loop(
; CHECK:      {{^}}body.unchecked:
; CHECK-NOT:  __snapshot_granules
; CHECK:      {{^}}body:
; CHECK:      call {{.*}}@__snapshot_store(ptr %at,
define void @loop(ptr %p, ptr %end, <vscale x 4 x i32> %v) {
entry:
  br label %body
body:
  %at = phi ptr [%p, %entry], [%next, %body]
  store <vscale x 4 x i32> %v, ptr %at
  %next = getelementptr inbounds <vscale x 4 x i32>, ptr %at, i64 1
  %is.done = icmp eq ptr %next, %end
  br i1 %is.done, label %done, label %body
done:
  ret void
}

; CHECK-LABEL: @compressed(
; CHECK: call i16 @llvm.vector.reduce.add.
; CHECK: call {{.*}}@__snapshot_store(ptr %p,
define void @compressed(ptr %p, <vscale x 4 x i32> %v, <vscale x 4 x i1> %mask) {
  call void @llvm.masked.compressstore.nxv4i32(<vscale x 4 x i32> %v, ptr %p, <vscale x 4 x i1> %mask)
  ret void
}

; CHECK-LABEL: @histogram(
; CHECK: [[LANE:%.+]] = select i1 %{{.+}}, i64 4, i64 0
; CHECK: call {{.*}}@__snapshot_store(ptr %{{.+}}, i64 [[LANE]])
define void @histogram(<vscale x 4 x ptr> %p, <vscale x 4 x i1> %mask) {
  call void @llvm.experimental.vector.histogram.add.nxv4p0.i32(<vscale x 4 x ptr> %p, i32 1, <vscale x 4 x i1> %mask)
  ret void
}
