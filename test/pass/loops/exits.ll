; Each exit marks what was written up to it, which may be nothing.
; RUN: %instrument %s | %check

; CHECK: [[BEFORE:%.+]] = getelementptr i8, ptr %to, i64 -1
; CHECK: %previous = phi ptr {{.*}}[ [[BEFORE]], %entry ]
; CHECK: ptrtoint ptr %previous
; CHECK: call {{.*}}@__snapshot_store(ptr %to,
; CHECK: {{^}}terminated:
; CHECK: ptrtoint ptr %at
; CHECK: call {{.*}}@__snapshot_store(ptr %to,
; CHECK: {{^}}full:
define i1 @copy(ptr %to, ptr %from, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %store ]
  %source = getelementptr inbounds i8, ptr %from, i64 %i
  %byte = load i8, ptr %source
  %is.nul = icmp eq i8 %byte, 0
  br i1 %is.nul, label %terminated, label %store
store:
  %at = getelementptr inbounds i8, ptr %to, i64 %i
  store i8 %byte, ptr %at
  %next = add nuw i64 %i, 1
  %more = icmp ult i64 %next, %n
  br i1 %more, label %loop, label %full
terminated:
  ret i1 true
full:
  ret i1 false
}
