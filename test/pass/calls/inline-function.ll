; An inline function is called by a name that only instrumented copies have, and keeps its address.
; RUN: %instrument %s | %check

$inline = comdat any

; CHECK: @inline = linkonce_odr alias void (ptr), ptr @inline.snapshot
; CHECK: define linkonce_odr hidden void @inline.snapshot(ptr %p) #{{[0-9]+}} comdat prefix
define linkonce_odr void @inline(ptr %p) comdat {
  ret void
}

; CHECK:      call void @inline.snapshot(ptr %p)
; CHECK-NEXT: ret ptr @inline{{$}}
define ptr @caller(ptr %p) {
  call void @inline(ptr %p)
  ret ptr @inline
}
