; A loop that may commit or map keeps its marks inside, and has one version.
; RUN: %instrument %s | %check

declare i1 @commit()

; CHECK-NOT: unchecked
; CHECK:     call {{.*}}@__snapshot_store(ptr %at, i64 8)
; CHECK:     call i1 @commit()
; CHECK-NOT: unchecked
define void @fill(ptr %p) {
entry:
  br label %loop
loop:
  %at = phi ptr [ %p, %entry ], [ %next, %loop ]
  store i64 1, ptr %at
  %next = getelementptr inbounds i64, ptr %at, i64 1
  %more = call i1 @commit()
  br i1 %more, label %loop, label %end
end:
  ret void
}
