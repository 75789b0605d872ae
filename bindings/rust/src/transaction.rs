//! The guard of one file's transaction.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::os::raw::{c_int, c_uint};
use std::{io, mem};

use crate::{sys, MappedFile};

/// The bytes of a file, with changes that are rolled back unless they are committed.
///
/// A file has one transaction at a time, among all processes, so it serves as their lock. If its
/// process is killed, the others find the file at its last commit.
///
/// ```
/// # use std::panic::{catch_unwind, AssertUnwindSafe};
/// # let folder = std::env::temp_dir().join(format!("snapshot-guard-{}", std::process::id()));
/// # std::fs::create_dir(&folder)?;
/// # std::env::set_current_dir(&folder)?;
/// // SAFETY: nothing else maps or writes the file.
/// let mut file = unsafe { snapshot::Options::new().size(100).open("stock")? };
/// let outcome = catch_unwind(AssertUnwindSafe(|| {
///     let mut transaction = file.transaction()?;
///     transaction[0] = 1;
///     transaction[100] = 1; // This panics.
///     transaction.commit()
/// }));
/// assert!(outcome.is_err());
/// assert_eq!(file[0], 0);
/// # file.close()?;
/// # std::fs::remove_dir_all(folder)?;
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// It belongs to the thread that began it:
///
/// ```compile_fail,E0277
/// fn hand_over(transaction: snapshot::Transaction) {
///     std::thread::scope(|scope| drop(scope.spawn(|| transaction.commit())));
/// }
/// ```
#[derive(Debug)]
#[must_use = "a transaction that is dropped rolls back"]
pub struct Transaction<'file> {
    pub(crate) file: &'file mut MappedFile,
    not_send: PhantomData<*const ()>,
}

impl<'file> Transaction<'file> {
    #[inline]
    pub(crate) fn begin(file: &'file mut MappedFile, timeout_ms: c_int) -> io::Result<Self> {
        // SAFETY: it may roll back for a process that has died, and no reference to the bytes is alive.
        file.call(|| unsafe { sys::snapshot_begin(file.address(), timeout_ms) })?;
        let not_send = PhantomData;
        Ok(Self { file, not_send })
    }

    /// Commits, atomically and durably. If that fails, the changes are rolled back.
    #[inline]
    pub fn commit(self) -> io::Result<()> {
        self.commit_with(0)
    }

    /// Commits without waiting for the device. A power cut may lose the commit, but not tear it.
    #[inline]
    pub fn commit_relaxed(self) -> io::Result<()> {
        self.commit_with(sys::RELAXED)
    }

    /// Rolls back as dropping it does, and tells of a failure.
    pub fn rollback(self) -> io::Result<()> {
        self.file.rollback()
    }

    #[inline]
    fn commit_with(self, flags: c_uint) -> io::Result<()> {
        self.file.commit_with(flags)?;
        mem::forget(self);
        Ok(())
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        // A commit that fails may have ended it, and a rollback would then undo others' work.
        // SAFETY: it only looks the address up.
        if unsafe { sys::snapshot_in_transaction(self.file.address()) } != 0 {
            // If this fails, the runtime says so, and refuses all later commits.
            let _ = self.file.rollback();
        }
    }
}

impl Deref for Transaction<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.file
    }
}

impl DerefMut for Transaction<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.file
    }
}
