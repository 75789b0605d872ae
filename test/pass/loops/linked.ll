; A loop that loads the pointers that it writes through has one version.
; RUN: %instrument %s | %check

; CHECK-NOT: unchecked
; CHECK:     call {{.*}}@__snapshot_store(ptr %value, i64 8)
; CHECK-NOT: unchecked
define void @clear(ptr %head) {
entry:
  br label %loop
loop:
  %node = phi ptr [ %head, %entry ], [ %next, %loop ]
  %value = getelementptr inbounds i8, ptr %node, i64 8
  store i64 0, ptr %value
  %next = load ptr, ptr %node
  %more = icmp ne ptr %next, null
  br i1 %more, label %loop, label %end
end:
  ret void
}
