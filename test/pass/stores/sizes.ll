; A mark has the bytes that its store writes, and no padding.
; RUN: %instrument %s | %check

; CHECK: call {{.*}}@__snapshot_store(ptr %bit, i64 1)
; CHECK: call {{.*}}@__snapshot_store(ptr %long.double, i64 10)
; CHECK: call {{.*}}@__snapshot_store(ptr %vector, i64 12)
; CHECK: call {{.*}}@__snapshot_store(ptr %pair, i64 16)
; CHECK: call {{.*}}@__snapshot_store(ptr %streamed, i64 32)
define void @sizes(ptr %bit, ptr %long.double, ptr %vector, ptr %pair, ptr %streamed, ptr %empty) {
  store i1 true, ptr %bit
  store x86_fp80 0xK00000000000000000000, ptr %long.double
  store <3 x i32> zeroinitializer, ptr %vector
  store { ptr, i64 } zeroinitializer, ptr %pair
  store <4 x i64> zeroinitializer, ptr %streamed, !nontemporal !{i32 1}
  store {} zeroinitializer, ptr %empty
  ret void
}
