; A call needs no check if no linker can put another definition in place of its callee.
; RUN: %instrument %s | %check

; CHECK: define dso_local void @final(ptr %p) {{.*}}prefix [2 x i64]
define dso_local void @final(ptr %p) {
  ret void
}

; CHECK: define internal void @private(ptr %p) #{{[0-9]+}} {
define internal void @private(ptr %p) {
  ret void
}

define weak dso_local void @weak(ptr %p) {
  ret void
}

define void @interposable(ptr %p) {
  ret void
}

; CHECK-COUNT-2: call {{.*}}@__snapshot_escape(ptr %p, ptr @weak,
; CHECK-COUNT-2: call {{.*}}@__snapshot_escape(ptr %p, ptr @interposable,
define void @caller(ptr %p) {
  call void @final(ptr %p)
  call void @private(ptr %p)
  call void @weak(ptr %p)
  call void @interposable(ptr %p)
  ret void
}
