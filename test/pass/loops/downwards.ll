; A range that grows downwards begins at the last store. A short loop is not announced.
; RUN: %instrument %s | %check

; CHECK: br i1 %more
; CHECK: call {{.*}}@__snapshot_store(ptr %at,
define void @fill(ptr %p) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 99, %entry ], [ %next, %loop ]
  %at = getelementptr inbounds i32, ptr %p, i64 %i
  store i32 1, ptr %at
  %next = add nsw i64 %i, -1
  %more = icmp ne i64 %i, 0
  br i1 %more, label %loop, label %end
end:
  ret void
}
