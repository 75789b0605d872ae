; A naked function has no room for a check, and a resolver may run before the runtime is bound.
; RUN: %instrument %s | %check

@chosen = ifunc void (), ptr @resolver
@place = external global ptr

; CHECK-NOT: __snapshot
; CHECK:     define void @naked() #{{[0-9]+}} {
define void @naked() naked {
  call void asm sideeffect "ret", "~{memory}"()
  unreachable
}

; CHECK:     define ptr @resolver() {
; CHECK-NOT: __snapshot
define ptr @resolver() {
  %p = load ptr, ptr @place
  store i8 1, ptr %p
  ret ptr @naked
}
