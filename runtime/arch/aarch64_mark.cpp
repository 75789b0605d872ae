// __snapshot_store(address, length) for AArch64: the first step of a mark. It takes the same steps
// as x86_64_mark.cpp, which explains them. What is new here is the order of its loads and stores.

#include "arch/mark.h"

#if defined(__aarch64__)
// clang-format off

// Appends the mark of x1 bytes at x0 to the ring of the cursor at x2, and takes effect with its last
// instruction. It goes to `done` if there is nothing to mark, and to `failed` if the cursor is
// older than the address map, does not cover the bytes or has a ring that is half full.
//
//   - The address of the map's version is made to depend on x0. A thread that has been handed a
//     pointer into a new mapping thus reads the new version, even if it acquired nothing.
//   - A commit releases the tail when it has read the marks before it. The load of the tail need
//     not acquire, since no store is made before the branch that depends on it is decided.
//   - The store of the head releases, so a commit that acquires the head sees both the mark and the
//     program's stores before it.
#define SNAPSHOT_APPEND_MARK(done, failed)                                                    \
  "  adrp x3, snapshot_map_version; eor x4, x0, x0; add x3, x3, x4\n"                         \
  "  ldr x3, [x3, :lo12:snapshot_map_version]\n"                                              \
  "  ldp x4, x5, [x2]; cmp x3, x4; b.ne " failed "\n"                                         \
  "  sub x3, x0, x5\n"                                           /* how far into the range */ \
  "  ldp x4, x5, [x2, 16]; subs x4, x4, x3; b.lo " failed "\n"   /* what is left of it */     \
  "  cmp x4, x1; b.lo " failed "\n"                                                           \
  "  cbz x1, " done "\n"                                                                      \
  "  ldp x6, x7, [x2, 32]; cbz x7, " done "\n"                                                \
  "  add x3, x3, x5\n"                                                                        \
  "  ldp x4, x5, [x7]; sub x5, x4, x5\n"                         /* the marks in the ring */  \
  "  cmp x5, 256; b.hs 0f; prfm pldl1keep, [x6, x3]\n"                                        \
  "0: cmp x5, 2048; b.hs " failed "\n"                                                        \
  "  and x5, x4, 4095; add x5, x7, x5, lsl 4; stp x3, x1, [x5, 64]\n"                         \
  "  add x4, x4, 1; stlr x4, [x7]\n"

// The function keeps x9 to x15, as LLVM's preserve_most does. .variant_pcs has the loader bind it
// before its first call, since lazy binding would not keep them.
asm(".pushsection .data.rel.ro, \"aw\"; .p2align 5\n"
    ".Lrseq_cs: .quad 0, .Lsequence, .Ldone - .Lsequence, .Lflagged\n"
    ".popsection; .pushsection .text; .p2align 6\n"
    ".globl __snapshot_store; .type __snapshot_store, %function; .variant_pcs __snapshot_store\n"
    "__snapshot_store: .cfi_startproc\n"
    "  hint 34\n"                          /* bti c: it is called through a pointer */
    "  and x0, x0, 0x00ffffffffffffff\n"   /* as target_of does */
    "  adrp x2, :gottprel:snapshot_this_thread; ldr x2, [x2, :gottprel_lo12:snapshot_this_thread]\n"
    "  mrs x3, tpidr_el0; add x2, x2, x3\n"
    "  ldr x3, [x2, 48]; ldr w4, [x3, 4]; tbnz w4, 31, .Lflagged\n"
    "  adrp x4, .Lrseq_cs; add x4, x4, :lo12:.Lrseq_cs; str x4, [x3, 8]\n"
    ".Lsequence: ldrb w3, [x2, 56]; cbnz w3, .Lslow\n"
    SNAPSHOT_APPEND_MARK(".Ldone", ".Lslow")
    ".Ldone: ret\n"
    "  .inst 0xd428bc00\n"                 /* the signature that glibc registers */
    ".Lflagged: ldrb w3, [x2, 56]; cbnz w3, .Lslow\n"
    "  mov w3, 1; strb w3, [x2, 56]\n"
    SNAPSHOT_APPEND_MARK("1f", "2f")
    "1: strb wzr, [x2, 56]; ret\n"
    "2: strb wzr, [x2, 56]\n"
    ".Lslow: stp x29, x30, [sp, -80]!; mov x29, sp\n"
    "  .cfi_def_cfa_offset 80; .cfi_offset x29, -80; .cfi_offset x30, -72\n"
    "  stp x9, x10, [sp, 16]; stp x11, x12, [sp, 32]; stp x13, x14, [sp, 48]; str x15, [sp, 64]\n"
    "  bl snapshot_mark_slowly\n"
    "  ldp x9, x10, [sp, 16]; ldp x11, x12, [sp, 32]; ldp x13, x14, [sp, 48]; ldr x15, [sp, 64]\n"
    "  ldp x29, x30, [sp], 80\n"
    "  .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30\n"
    "  ret; .cfi_endproc\n"
    ".size __snapshot_store, . - __snapshot_store\n"
    ".popsection");
// clang-format on
#endif
