// Chooses the header of the processor that is being built for. Each defines the same names.
//
// AArch64 lets other processors see a thread's loads and stores out of order, which x86-64 does
// not. Where the ordering of an atomic is not enough, the runtime calls one of these:
//
//   order_stores()       Others see the stores before it sooner than those after it.
//   order_loads()        The loads before it are done sooner than the loads and stores after it.
//   order_write_backs()  The write-backs after it cover every store that this thread has heard of.
//
// They do not hold back the compiler on x86-64, so each stands where a call or an atomic does that.
// docs/aarch64.md lists the orderings that the runtime depends on.
#pragma once

#if defined(__x86_64__)
#include "arch/x86_64.h"
#elif defined(__AARCH64EL__) && defined(__LP64__)
#include "arch/aarch64.h"
#else
#error "Snapshot runs only on x86-64 and little-endian AArch64"
#endif

#include "arch/copy.h"
