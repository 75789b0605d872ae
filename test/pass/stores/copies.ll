; A copy marks its destination, and says beforehand if it is long.
; RUN: %instrument %s | %check

; CHECK-LABEL: @any_length(
; CHECK: icmp uge i64 %n, 262144
; CHECK: call {{.*}}@__snapshot_will_write(ptr %to, i64 %n)
; CHECK: call void @llvm.memmove
; CHECK: call {{.*}}@__snapshot_store(ptr %to, i64 %n)
define void @any_length(ptr %to, ptr %from, i64 %n) {
  call void @llvm.memmove.p0.p0.i64(ptr %to, ptr %from, i64 %n, i1 false)
  ret void
}

; CHECK-LABEL: @short(
; CHECK: call {{.*}}@__snapshot_store(ptr %to, i64 24)
define void @short(ptr %to) {
  %slot = alloca [24 x i8]
  call void @llvm.memset.p0.i64(ptr %to, i8 0, i64 24, i1 false)
  call void @llvm.memcpy.p0.p0.i64(ptr %slot, ptr %to, i64 24, i1 false)
  ret void
}
