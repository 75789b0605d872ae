; A mark does not move past a call, a fence, an atomic or a volatile access.
; RUN: %instrument %s | %check

declare void @commit()
@flag = global i32 0

; CHECK: call {{.*}}@__snapshot_store(ptr %p, i64 1)
; CHECK: call void @commit()
; CHECK: call {{.*}}@__snapshot_store(ptr %p, i64 2)
; CHECK: fence
; CHECK: call {{.*}}@__snapshot_store(ptr %p, i64 4)
; CHECK: store atomic
; CHECK: call {{.*}}@__snapshot_store(ptr %p, i64 8)
; CHECK: store volatile
; CHECK: call {{.*}}@__snapshot_store(ptr %p, i64 16)
define void @barriers(ptr %p) {
  store i8 1, ptr %p
  call void @commit()
  store i16 1, ptr %p
  fence release
  store i32 1, ptr %p
  store atomic i32 1, ptr @flag release, align 4
  store i64 1, ptr %p
  store volatile i32 1, ptr @flag
  store i128 1, ptr %p
  ret void
}
