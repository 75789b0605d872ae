// __snapshot_store(address, length) for x86-64: the first step of a mark.
//
// While a program's store waits for its cache line, the stores behind it fill the processor's
// queue, and then the next miss cannot overlap with it. So this makes only three stores, where a
// compiled function that keeps every register makes fifteen.

#include "arch/mark.h"

#if defined(__x86_64__)
// clang-format off

// Appends the mark of %rsi bytes at %rdi to the ring of the cursor at %fs:%r11, and takes effect
// with its last instruction. It goes to `done` if there is nothing to mark, and to `failed` if the
// cursor is older than the address map, does not cover the bytes or has a ring that is half full.
//
// Only a commit's first marks prefetch: later ones would push the earlier pages out of the TLB.
#define SNAPSHOT_APPEND_MARK(done, failed)                                                  \
  "  mov snapshot_map_version(%rip), %rax; cmp %fs:(%r11), %rax; jne " failed "\n"          \
  "  mov %rdi, %rax; sub %fs:8(%r11), %rax\n"                  /* how far into the range */ \
  "  mov %fs:16(%r11), %rcx; sub %rax, %rcx; jb " failed "\n"  /* what is left of it */     \
  "  cmp %rsi, %rcx; jb " failed "\n"                                                       \
  "  test %rsi, %rsi; jz " done "\n"                                                        \
  "  mov %fs:40(%r11), %rcx; test %rcx, %rcx; jz " done "\n"                                \
  "  add %fs:24(%r11), %rax\n"                                                              \
  "  movq %rax, %xmm2; movq %rsi, %xmm3; punpcklqdq %xmm3, %xmm2\n"                         \
  "  add %fs:32(%r11), %rax\n"                                                              \
  "  mov (%rcx), %r11; sub 8(%rcx), %r11\n"                    /* the marks in the ring */  \
  "  cmp $256, %r11; jae 0f; prefetcht0 (%rax)\n"                                           \
  "0: cmp $2048, %r11; jae " failed "\n"                                                    \
  "  mov (%rcx), %eax; and $4095, %eax; shl $4, %eax\n"                                     \
  "  movups %xmm2, 64(%rcx, %rax); incq (%rcx)\n"

// The function keeps the general registers, as LLVM's preserve_most does. It appends to the ring of
// the thread's cursor, or else calls snapshot_mark_slowly, which is an ordinary function.
//
// A signal handler must not append in the middle of that. So it is a restartable sequence: the
// kernel sends an interrupted thread to .Lflagged, which keeps the cursor busy instead, for one more
// store. That also serves a thread with no rseq. The sequence is named every time: if a handler
// named it and then returned into it, a kernel that debugs rseq would kill the process.
asm(".pushsection .data.rel.ro, \"aw\"; .p2align 5\n"
    ".Lrseq_cs: .quad 0, .Lsequence, .Ldone - .Lsequence, .Lflagged\n"
    ".popsection; .pushsection .text; .p2align 6\n"
    ".globl __snapshot_store; .type __snapshot_store, @function\n"
    "__snapshot_store: .cfi_startproc\n"
    "  mov snapshot_this_thread@gottpoff(%rip), %r11\n"
    "  movq %rax, %xmm0; movq %rcx, %xmm1\n"
    "  mov %fs:48(%r11), %rcx; cmpl $0, 4(%rcx); js .Lflagged\n"
    "  lea .Lrseq_cs(%rip), %rax; mov %rax, 8(%rcx)\n"
    ".Lsequence: cmpb $0, %fs:56(%r11); jne .Lslow\n"
    SNAPSHOT_APPEND_MARK(".Ldone", ".Lslow")
    ".Ldone: movq %xmm0, %rax; movq %xmm1, %rcx; ret\n"
    "  ud1 0x53053053(%rip), %edi\n"  /* ends in the signature that glibc registers */
    ".Lflagged: mov snapshot_this_thread@gottpoff(%rip), %r11\n"
    "  cmpb $0, %fs:56(%r11); jne .Lslow\n"
    "  movb $1, %fs:56(%r11)\n"
    SNAPSHOT_APPEND_MARK("1f", "2f")
    "1: mov snapshot_this_thread@gottpoff(%rip), %r11; movb $0, %fs:56(%r11); jmp .Ldone\n"
    "2: mov snapshot_this_thread@gottpoff(%rip), %r11; movb $0, %fs:56(%r11)\n"
    ".Lslow: movq %xmm0, %rax; movq %xmm1, %rcx\n"
    "  .irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n"  /* nine align the stack */
    "  push %\\r; .cfi_adjust_cfa_offset 8\n"
    "  .endr\n"
    "  call snapshot_mark_slowly\n"
    "  .irp r, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax\n"
    "  pop %\\r; .cfi_adjust_cfa_offset -8\n"
    "  .endr\n"
    "  ret; .cfi_endproc\n"
    ".size __snapshot_store, . - __snapshot_store\n"
    ".popsection");
// clang-format on
#endif
