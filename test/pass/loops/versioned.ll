; A loop with gaps checks its object once, and then may run a version with no checks.
; RUN: %instrument %s | %check

; CHECK:      freeze ptr %p
; CHECK-NEXT: load i8, ptr @__snapshot_overlaid
; CHECK:      br i1 %managed, label %loop, label %loop.unchecked, !prof
; CHECK:      {{^}}loop.unchecked:
; CHECK-NOT:  __snapshot
; CHECK:      {{^}}loop:
; CHECK:      call {{.*}}@__snapshot_store(ptr %at, i64 4)
; CHECK:      {{^}}end:
; CHECK-NEXT: phi i64 {{.*}}[ %next.unchecked, %loop.unchecked ]
define i64 @every_other(ptr %p, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %at = getelementptr inbounds i64, ptr %p, i64 %i
  store i32 1, ptr %at
  %next = add nuw i64 %i, 1
  %more = icmp ult i64 %next, %n
  br i1 %more, label %loop, label %end
end:
  ret i64 %next
}
