; What a call of the runtime makes untrue is taken from a function and from its callers.
; RUN: %instrument %s | %check

; CHECK: define dso_local void @writer(ptr %p) #[[CHANGED:[0-9]+]]
; CHECK: call {{.*}}@__snapshot_store
define dso_local void @writer(ptr nocapture writeonly %p) nounwind nosync nofree memory(argmem: write) {
  store i8 1, ptr %p
  ret void
}

; CHECK:      define void @caller(ptr %p) #[[CHANGED]]
; CHECK-NEXT: call void @writer(ptr %p){{$}}
define void @caller(ptr nocapture %p) nounwind memory(argmem: write) {
  call void @writer(ptr nocapture %p) memory(argmem: write)
  ret void
}

; CHECK: define i8 @reader(ptr %p) #[[KEPT:[0-9]+]]
define i8 @reader(ptr %p) memory(argmem: read) {
  %byte = load i8, ptr %p
  ret i8 %byte
}

; CHECK: attributes #[[CHANGED]] = { nounwind "snapshot-instrumented" }
; CHECK: attributes #[[KEPT]] = { memory(argmem: read) "snapshot-instrumented" }
