; A compressing store marks as many lanes as are enabled.
; RUN: %instrument %s | %check

; CHECK:      [[COUNT:%.+]] = call i4 @llvm.ctpop.i4
; CHECK-NEXT: [[WIDE:%.+]] = zext i4 [[COUNT]] to i64
; CHECK-NEXT: [[LENGTH:%.+]] = mul i64 [[WIDE]], 8
; CHECK-NEXT: call {{.*}}@__snapshot_store(ptr %p, i64 [[LENGTH]])
define void @compress(ptr %p, <4 x double> %v, <4 x i1> %mask) {
  call void @llvm.masked.compressstore.v4f64(<4 x double> %v, ptr %p, <4 x i1> %mask)
  ret void
}
