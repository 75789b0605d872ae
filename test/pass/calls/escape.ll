; A pointer that goes to unknown code is reported before the call and after it.
; RUN: %instrument %s | %check

declare void @unknown(ptr, ptr readonly, ptr byval(i64), ptr)
declare i64 @syscall(i64, ...)
declare i32 @personality(...)

; CHECK: @[[NAME:snapshot.name.unknown]] = {{.*}} c"unknown\00"

; CHECK-LABEL: @direct(
; CHECK: call {{.*}}@__snapshot_escape(ptr %p, ptr @unknown, ptr @[[NAME]])
; CHECK: call void @unknown
; CHECK: call {{.*}}@__snapshot_escape(ptr %p, ptr @unknown, ptr @[[NAME]])
define void @direct(ptr %p, ptr %read, ptr %copied) {
  %slot = alloca i64
  call void @unknown(ptr %p, ptr %read, ptr byval(i64) %copied, ptr %slot)
  ret void
}

; CHECK-LABEL: @as_integer(
; CHECK-COUNT-2: call {{.*}}@__snapshot_escape(ptr %p, ptr @syscall,
define void @as_integer(ptr %p) {
  %address = ptrtoint ptr %p to i64
  call i64 (i64, ...) @syscall(i64 0, i64 0, i64 %address, i64 1)
  ret void
}

; The third report is for an exception.
; CHECK-LABEL: @indirect(
; CHECK-COUNT-3: call {{.*}}@__snapshot_escape(ptr %p, ptr %callee, ptr null)
define void @indirect(ptr %p, ptr %callee) personality ptr @personality {
  invoke void %callee(ptr %p) to label %end unwind label %thrown
thrown:
  %exception = landingpad { ptr, i32 } cleanup
  resume { ptr, i32 } %exception
end:
  ret void
}

; CHECK-LABEL: @tail(
; CHECK:      call {{.*}}@__snapshot_escape(ptr %p, ptr %callee, ptr null)
; CHECK:      musttail call
; CHECK-NEXT: ret void
define void @tail(ptr %p, ptr %callee) {
  musttail call void %callee(ptr %p, ptr null)
  ret void
}

; A length is no address.
; CHECK-LABEL: @computed(
; CHECK: [[POINTER:%.+]] = inttoptr i64 %address to ptr
; CHECK-COUNT-2: call {{.*}}@__snapshot_escape(ptr [[POINTER]], ptr @syscall,
define void @computed(ptr %p, ptr %end, i64 %offset) {
  %base = ptrtoint ptr %p to i64
  %limit = ptrtoint ptr %end to i64
  %address = add i64 %offset, %base
  %length = sub i64 %limit, %address
  call i64 (i64, ...) @syscall(i64 0, i64 0, i64 %address, i64 %length)
  ret void
}
