; Anything else may be in a mapping.
; RUN: %instrument %s | %check

declare noalias ptr @malloc(i64)
@table = global ptr @address_taken

; CHECK: call {{.*}}@__snapshot_store(ptr %allocated,
; CHECK: call {{.*}}@__snapshot_store(ptr %either,
; CHECK: call {{.*}}@__snapshot_store(ptr %from.null,
; CHECK: call {{.*}}@__snapshot_store(ptr %relative,
define void @kept(i1 %which, ptr %p, i64 %n) {
  %slot = alloca i32
  %allocated = call ptr @malloc(i64 4)
  store i32 1, ptr %allocated
  %either = select i1 %which, ptr %slot, ptr %p
  store i32 1, ptr %either
  %from.null = getelementptr i8, ptr null, i64 %n
  store i32 1, ptr %from.null
  %base = ptrtoint ptr %slot to i64
  %sum = add i64 %base, %n
  %relative = inttoptr i64 %sum to ptr
  store i32 1, ptr %relative
  call void @address_taken(ptr %slot)
  ret void
}

; CHECK: call {{.*}}@__snapshot_store(ptr %parameter,
define internal void @address_taken(ptr %parameter) {
  store i32 1, ptr %parameter
  ret void
}
