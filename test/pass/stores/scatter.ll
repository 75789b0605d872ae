; A scatter checks each lane, and marks it if it is enabled.
; RUN: %instrument %s | %check

; CHECK:      [[FIRST:%.+]] = extractelement <2 x ptr> %{{.+}}, i64 0
; CHECK:      [[ON:%.+]] = extractelement <2 x i1> %mask, i64 0
; CHECK-NEXT: [[LENGTH:%.+]] = select i1 [[ON]], i64 4, i64 0
; CHECK-NEXT: call {{.*}}@__snapshot_store(ptr [[FIRST]], i64 [[LENGTH]])
; CHECK:      [[SECOND:%.+]] = extractelement <2 x ptr> %{{.+}}, i64 1
; CHECK:      call {{.*}}@__snapshot_store(ptr [[SECOND]],
define void @scatter(<2 x ptr> %p, <2 x i32> %v, <2 x i1> %mask, <2 x i64> %i) {
  %slot = alloca [8 x i32]
  call void @llvm.masked.scatter.v2i32.v2p0(<2 x i32> %v, <2 x ptr> %p, i32 4, <2 x i1> %mask)
  %own = getelementptr i32, ptr %slot, <2 x i64> %i
  call void @llvm.masked.scatter.v2i32.v2p0(<2 x i32> %v, <2 x ptr> %own, i32 4, <2 x i1> %mask)
  ret void
}
