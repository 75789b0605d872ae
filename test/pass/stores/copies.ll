; The runtime makes a copy that may be long. A short one is like a store.
; RUN: %instrument %s | %check

; CHECK-LABEL: @any_length(
; CHECK-NEXT: call void @__snapshot_copy(ptr %to, ptr %from, i64 %n){{$}}
; CHECK-NEXT: tail call void @__snapshot_move(ptr %to, ptr %from, i64 %n){{$}}
; CHECK-NEXT: ret void
define void @any_length(ptr %to, ptr %from, i64 %n) {
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %n, i1 false)
  tail call void @llvm.memmove.p0.p0.i64(ptr %to, ptr %from, i64 %n, i1 false)
  ret void
}

; CHECK-LABEL: @long(
; CHECK-NEXT: call void @__snapshot_fill(ptr %to, i32 255, i64 262144)
; CHECK-NEXT: ret void
define void @long(ptr %to) {
  call void @llvm.memset.p0.i32(ptr %to, i8 -1, i32 262144, i1 false)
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

; CHECK-LABEL: @not_for_libc(
; CHECK: call {{.*}}@__snapshot_will_write(ptr %to, i64 262144)
; CHECK: call void @llvm.memset.inline
; CHECK: call {{.*}}@__snapshot_store(ptr %to, i64 262144)
; CHECK: call void @llvm.memset.p256
define void @not_for_libc(ptr %to, ptr addrspace(256) %segment, i64 %n) {
  call void @llvm.memset.inline.p0.i64(ptr %to, i8 0, i64 262144, i1 false)
  call void @llvm.memset.p256.i64(ptr addrspace(256) %segment, i8 0, i64 %n, i1 false)
  ret void
}

; With no check in it, the loop needs no second version.
; CHECK-LABEL: @in_loop(
; CHECK-NOT: unchecked
; CHECK: call void @__snapshot_fill(
; CHECK-NOT: unchecked
define void @in_loop(ptr %to, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  call void @llvm.memset.p0.i64(ptr %to, i8 0, i64 %i, i1 false)
  %next = add nuw i64 %i, 1
  %more = icmp ult i64 %next, %n
  br i1 %more, label %loop, label %end
end:
  ret void
}
