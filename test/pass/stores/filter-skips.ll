; What cannot be in a mapping is left alone.
; RUN: %instrument %s | %check

@global = global [8 x i32] zeroinitializer
@local = thread_local global i32 0

; CHECK-NOT: __snapshot
; CHECK:     define void @skipped
; CHECK-NOT: __snapshot
define void @skipped(i1 %which, i64 %i, ptr addrspace(256) %segment, ptr byval(i32) %copy) {
  %slot = alloca [8 x i32]
  %either = select i1 %which, ptr %slot, ptr @global
  %element = getelementptr i32, ptr %either, i64 %i
  store i32 1, ptr %element
  %mine = call ptr @llvm.threadlocal.address(ptr @local)
  store i32 1, ptr %mine
  store i32 1, ptr addrspace(256) %segment
  store i32 1, ptr %copy
  call void @given_only_slots(ptr %slot)
  ret void
}

define internal void @given_only_slots(ptr %p) {
  store i32 1, ptr %p
  ret void
}
