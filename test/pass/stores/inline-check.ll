; A store is followed by a look at its granule, and a cold call if that is set.
; RUN: %instrument %s | %check

; CHECK:      store i32 1, ptr %p
; CHECK-NEXT: [[ADDRESS:%.+]] = ptrtoint ptr %p to i64
; CHECK-NEXT: [[TOP:%.+]] = lshr i64 [[ADDRESS]], 31
; CHECK-NEXT: [[GRANULE:%.+]] = and i64 [[TOP]], 65535
; CHECK-NEXT: [[ENTRY:%.+]] = getelementptr inbounds i8, ptr @__snapshot_granules, i64 [[GRANULE]]
; CHECK-NEXT: [[BYTE:%.+]] = load i8, ptr [[ENTRY]], {{.*}} !nosanitize
; CHECK-NEXT: %managed = icmp ne i8 [[BYTE]], 0
; CHECK-NEXT: br i1 %managed, label %[[COLD:.+]], label %{{.+}}, !prof
; CHECK:      [[COLD]]:
; CHECK-NEXT: call preserve_mostcc void @__snapshot_store(ptr %p, i64 4)
define void @store(ptr %p) {
  store i32 1, ptr %p
  ret void
}

; Lazy binding would not preserve the registers.
; CHECK:      Function Attrs: nounwind nonlazybind
; CHECK-NEXT: declare preserve_mostcc void @__snapshot_store
