//! The C API's failures as `io::Error`s.

use std::ffi::{CStr, CString};
use std::os::raw::c_int;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{error, fmt, io};

use crate::sys;

#[derive(Debug)]
struct Failure {
    errno: i32,
    words: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.words)
    }
}

impl error::Error for Failure {}

/// Gives the `errno` behind an error of this crate's, or of the system's.
///
/// An [`io::Error`] can have words or a raw code, and this crate's have Snapshot's words.
///
/// ```
/// // SAFETY: there is no such file.
/// let error = unsafe { snapshot::MappedFile::open("/no/such/file") }.unwrap_err();
/// assert_eq!(error.kind(), std::io::ErrorKind::NotFound);
/// assert_eq!(snapshot::errno_of(&error), Some(2));
/// assert!(error.to_string().starts_with("/no/such/file: "));
/// ```
pub fn errno_of(error: &io::Error) -> Option<i32> {
    match error.get_ref() {
        Some(inner) => inner.downcast_ref::<Failure>().map(|failure| failure.errno),
        None => error.raw_os_error(),
    }
}

/// Makes a call on the file at `path`, which returns a negative number if it fails.
#[inline]
pub fn attempt(path: &Path, call: impl FnOnce() -> c_int) -> io::Result<c_int> {
    // SAFETY: null stands for no words.
    unsafe { sys::snapshot_set_last_error(std::ptr::null()) };
    match call() {
        result if result >= 0 => Ok(result),
        _ => Err(last_error(path)),
    }
}

#[cold]
fn last_error(path: &Path) -> io::Error {
    let cause = io::Error::last_os_error();
    // SAFETY: the text is never null, and stays until this thread's next call.
    let words = unsafe { CStr::from_ptr(sys::snapshot_last_error()) }.to_string_lossy();
    let words = if words.is_empty() {
        format!("{}: {cause}", path.display())
    } else {
        words.into_owned()
    };
    let errno = cause.raw_os_error().unwrap_or_default();
    io::Error::new(cause.kind(), Failure { errno, words })
}

pub fn invalid_input(path: &Path, cause: &str) -> io::Error {
    let words = format!("{}: {cause}", path.display());
    io::Error::new(io::ErrorKind::InvalidInput, words)
}

pub fn c_path(path: &Path) -> io::Result<CString> {
    CString::new(path.as_os_str().as_bytes()).map_err(|_| invalid_input(path, "has a NUL byte"))
}
