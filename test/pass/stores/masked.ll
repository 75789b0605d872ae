; A masked store marks its enabled lanes, 64 at a time.
; RUN: %instrument %s | %check

; CHECK-LABEL: @eight(
; CHECK:      [[BITS:%.+]] = bitcast <8 x i1> %mask to i8
; CHECK-NEXT: [[MASK:%.+]] = zext i8 [[BITS]] to i64
; CHECK-NEXT: call {{.*}}@__snapshot_store_lanes(ptr %p, i64 [[MASK]], i64 4)
define void @eight(ptr %p, <8 x i32> %v, <8 x i1> %mask) {
  call void @llvm.masked.store.v8i32.p0(<8 x i32> %v, ptr %p, i32 4, <8 x i1> %mask)
  ret void
}

; CHECK-LABEL: @many(
; CHECK: call {{.*}}@__snapshot_store_lanes(ptr %p,
; CHECK: [[REST:%.+]] = getelementptr i8, ptr %p, i64 128
; CHECK: lshr i128 {{.*}}, 64
; CHECK: call {{.*}}@__snapshot_store_lanes(ptr [[REST]], i64 %{{.+}}, i64 2)
define void @many(ptr %p, <128 x i16> %v, <128 x i1> %mask) {
  call void @llvm.masked.store.v128i16.p0(<128 x i16> %v, ptr %p, i32 2, <128 x i1> %mask)
  ret void
}
