//! `<snapshot/snapshot.h>`, and the few constants of Linux that its calls take.

use std::ffi::c_void;
use std::os::raw::{c_char, c_int, c_uint};
use std::ptr;

pub const RELAXED: c_uint = 1;
pub const SHARED: c_uint = 4;
pub const PAGES: c_uint = 8;
pub const DISCARD: c_uint = 16;

// These are the same on x86-64 and AArch64.
pub const O_RDWR: c_int = 0o2;
pub const O_CREAT: c_int = 0o100;
pub const O_CLOEXEC: c_int = 0o2000000;
pub const PROT_READ_WRITE: c_int = 3;
pub const MAP_SHARED: c_int = 1;
pub const MAP_FAILED: *mut c_void = usize::MAX as *mut c_void;

#[repr(C)]
pub struct View {
    _opaque: [u8; 0],
}

#[link(name = "snapshot")]
extern "C" {
    pub fn snapshot_open(path: *const c_char, flags: c_int, mode: c_uint) -> c_int;
    pub fn snapshot_manage(fd: c_int, flags: c_uint) -> c_int;
    pub fn snapshot_get_length(fd: c_int, length: *mut u64) -> c_int;
    pub fn snapshot_set_length(fd: c_int, length: u64) -> c_int;
    pub fn snapshot_close(fd: c_int) -> c_int;
    pub fn snapshot_map(
        at: *mut c_void,
        length: usize,
        protection: c_int,
        flags: c_int,
        fd: c_int,
        offset: i64,
    ) -> *mut c_void;
    pub fn snapshot_unmap(addr: *mut c_void, length: usize) -> c_int;

    pub fn snapshot_begin(addr: *const c_void, timeout_ms: c_int) -> c_int;
    pub fn snapshot_in_transaction(addr: *const c_void) -> c_int;
    pub fn snapshot_commit(addr: *const c_void, flags: c_uint) -> c_int;
    pub fn snapshot_commit_all(addrs: *const *const c_void, count: usize, flags: c_uint) -> c_int;
    pub fn snapshot_commit_number(addr: *const c_void, number: *mut u64) -> c_int;
    pub fn snapshot_rollback(addr: *const c_void) -> c_int;

    pub fn snapshot_view_open(path: *const c_char) -> *mut View;
    pub fn snapshot_view_data(view: *const View, length: *mut usize) -> *const c_void;
    pub fn snapshot_view_number(view: *const View) -> u64;
    pub fn snapshot_view_refresh(view: *mut View) -> c_int;
    pub fn snapshot_view_close(view: *mut View) -> c_int;

    pub fn snapshot_last_error() -> *const c_char;
    pub fn snapshot_set_last_error(text: *const c_char);

    fn __snapshot_msync(addr: *mut c_void, length: usize, flags: c_int) -> c_int;
}

extern "C" {
    fn msync(addr: *mut c_void, length: usize, flags: c_int) -> c_int;
}

/// Tells whether Snapshot's pass has compiled this program, as it does under `snapshot-cargo`.
#[inline(never)]
pub fn is_instrumented() -> bool {
    // The pass puts the runtime's functions in the place of libc's. Unlike a `cfg`, this cannot be
    // true of code that the pass has not seen.
    let functions = [msync as *const (), __snapshot_msync as *const ()];
    // SAFETY: it reads a local. The read is volatile, or the optimizer would answer before the pass.
    let [libcs, runtimes] = unsafe { ptr::read_volatile(&functions) };
    libcs == runtimes
}
