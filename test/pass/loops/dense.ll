; A loop that leaves no gap is announced before it begins, and marked once after it ends.
; RUN: %instrument %s | %check

; CHECK:      call {{.*}}@__snapshot_will_write(ptr %p,
; CHECK:      {{^}}loop:
; CHECK-NOT:  __snapshot_granules
; CHECK:      br i1 %more, label %loop
; CHECK:      [[LAST:%.+]] = ptrtoint ptr %at to i64
; CHECK-NEXT: [[FIRST:%.+]] = ptrtoint ptr %p to i64
; CHECK-NEXT: [[WAY:%.+]] = sub i64 [[LAST]], [[FIRST]]
; CHECK-NEXT: [[LENGTH:%.+]] = add i64 [[WAY]], 8
; CHECK-NEXT: call {{.*}}@__snapshot_store(ptr %p, i64 [[LENGTH]])
define void @fill(ptr %p, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %at = getelementptr inbounds i64, ptr %p, i64 %i
  store i64 %i, ptr %at
  %next = add nuw i64 %i, 1
  %more = icmp ult i64 %next, %n
  br i1 %more, label %loop, label %end
end:
  ret void
}
