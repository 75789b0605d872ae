; Neighbouring stores share a check, and a mark if they touch. A gap is not marked.
; RUN: %instrument %s | %check

; CHECK:      store i32 3
; CHECK:      br i1 %managed
; CHECK-NOT:  br i1
; CHECK:      [[LOW:%.+]] = getelementptr i8, ptr %second, i64 -8
; CHECK-NEXT: call {{.*}}@__snapshot_store(ptr [[LOW]], i64 16)
; CHECK-NEXT: [[HIGH:%.+]] = getelementptr i8, ptr %second, i64 12
; CHECK-NEXT: call {{.*}}@__snapshot_store(ptr [[HIGH]], i64 4)
define void @fields(ptr %p) {
  %second = getelementptr i8, ptr %p, i64 8
  %apart = getelementptr i8, ptr %p, i64 20
  store i64 1, ptr %second
  store i64 2, ptr %p
  store i32 3, ptr %apart
  ret void
}
