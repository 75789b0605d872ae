; The vector stores of lanes.c that C cannot ask for without AVX-512.

define void @scatter(ptr %p, i32 %enabled) {
  %bits = trunc i32 %enabled to i4
  %mask = bitcast i4 %bits to <4 x i1>
  %places = getelementptr i32, ptr %p, <4 x i64> <i64 9, i64 2, i64 30, i64 5>
  call void @llvm.masked.scatter.v4i32.v4p0(<4 x i32> splat (i32 -1), <4 x ptr> %places, i32 4, <4 x i1> %mask)
  ret void
}

define void @compress(ptr %p, i32 %enabled) {
  %bits = trunc i32 %enabled to i4
  %mask = bitcast i4 %bits to <4 x i1>
  call void @llvm.masked.compressstore.v4i32(<4 x i32> splat (i32 -1), ptr %p, <4 x i1> %mask)
  ret void
}

define void @store_wide(ptr %p, i128 %enabled) {
  %mask = bitcast i128 %enabled to <128 x i1>
  call void @llvm.masked.store.v128i8.p0(<128 x i8> splat (i8 1), ptr %p, i32 1, <128 x i1> %mask)
  ret void
}
