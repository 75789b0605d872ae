; A va_list is written when it starts, is copied and steps on.
; RUN: %instrument %s | %check

; CHECK: call {{.*}}@__snapshot_store(ptr %list, i64 24)
; CHECK: call {{.*}}@__snapshot_store(ptr %copy, i64 24)
; CHECK: va_arg
; CHECK: call {{.*}}@__snapshot_store(ptr %copy, i64 24)
define i32 @first(ptr %list, ptr %copy, ...) {
  call void @llvm.va_start.p0(ptr %list)
  call void @llvm.va_copy.p0(ptr %copy, ptr %list)
  %value = va_arg ptr %copy, i32
  call void @llvm.va_end.p0(ptr %list)
  ret i32 %value
}
