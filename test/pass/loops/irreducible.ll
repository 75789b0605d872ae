; An exit that dominates the store can still follow it in the same iteration, so the mark stays.
; RUN: %instrument %s | %check

; CHECK: store i8 7, ptr %at
; CHECK: call {{.*}}@__snapshot_store(ptr %at, i64 1)
define void @tangled(ptr %to, ptr %choices) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %latch ]
  %enters = load i1, ptr %choices
  br i1 %enters, label %side, label %test
side:
  br label %test
test:
  %leaves = load i1, ptr %choices
  br i1 %leaves, label %end, label %store
store:
  %at = getelementptr inbounds i8, ptr %to, i64 %i
  store i8 7, ptr %at
  %again = load i1, ptr %choices
  br i1 %again, label %side, label %latch
latch:
  %next = add nuw i64 %i, 1
  br label %loop
end:
  ret void
}
