//! A managed file and its one mapping.

use std::ffi::c_void;
use std::fs::File;
use std::mem::{self, ManuallyDrop};
use std::ops::{Deref, DerefMut};
use std::os::raw::{c_int, c_uint};
use std::os::unix::fs::MetadataExt;
use std::os::unix::io::FromRawFd;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::time::Duration;
use std::{fmt, io, ptr, slice, thread};

use crate::error::{attempt, c_path, invalid_input};
use crate::{sys, Transaction};

/// How to open a [`MappedFile`].
#[derive(Clone, Debug, Default)]
pub struct Options {
    size: Option<usize>,
    is_shared: bool,
}

impl Options {
    /// Options for a file that exists, and that no unrelated process writes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes the file if it is missing, and [grows](MappedFile::grow) it if it is shorter.
    pub fn size(&mut self, size: usize) -> &mut Self {
        self.size = Some(size);
        self
    }

    /// Lets unrelated processes write the file too, as `SNAPSHOT_SHARE=always` does.
    pub fn share(&mut self, is_shared: bool) -> &mut Self {
        self.is_shared = is_shared;
        self
    }

    /// Opens and maps a file, after recovering it if it was left by a crash.
    ///
    /// # Safety
    ///
    /// The same as for [`MappedFile::open`].
    pub unsafe fn open(&self, path: impl AsRef<Path>) -> io::Result<MappedFile> {
        let path = path.as_ref();
        let name = c_path(path)?;
        let creation = self.size.map_or(0, |_| sys::O_CREAT);
        let flags = sys::O_RDWR | sys::O_CLOEXEC | creation;
        // SAFETY: `name` is a C string.
        let fd = attempt(path, || unsafe {
            sys::snapshot_open(name.as_ptr(), flags, 0o666)
        })?;
        let mut file = MappedFile {
            path: path.to_owned(),
            fd,
            identity: (0, 0),
            data: None,
            len: 0,
        };
        // SAFETY: the descriptor is open, and this does not close it.
        let metadata = ManuallyDrop::new(unsafe { File::from_raw_fd(fd) }).metadata()?;
        file.identity = (metadata.dev(), metadata.ino());
        let sharing = if self.is_shared { sys::SHARED } else { 0 };
        let tracking = if sys::is_instrumented() {
            0
        } else {
            sys::PAGES
        };
        file.manage(sharing | tracking)?;
        file.map(file.length()?)?;
        if let Some(size) = self.size {
            file.grow(size)?;
        }
        Ok(file)
    }
}

/// A file as a slice of bytes, whose changes reach it only in commits.
///
/// Dropping it commits, unless the thread is panicking: then it rolls back. Use
/// [`close`](Self::close) to learn of a failure. Threads share one through a `Mutex`.
///
/// ```
/// # let folder = std::env::temp_dir().join(format!("snapshot-file-{}", std::process::id()));
/// # std::fs::create_dir(&folder)?;
/// # std::env::set_current_dir(&folder)?;
/// // SAFETY: nothing else maps or writes the file.
/// let mut file = unsafe { snapshot::Options::new().size(5).open("greeting")? };
/// file.copy_from_slice(b"hello");
/// file.commit()?;
/// file[0] = b'j';
/// file.rollback()?;
/// file.close()?;
/// assert_eq!(std::fs::read("greeting")?, b"hello");
/// # std::fs::remove_dir_all(folder)?;
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct MappedFile {
    pub(crate) path: PathBuf,
    fd: c_int,
    /// The device and the inode, which put files in the same order in every process.
    pub(crate) identity: (u64, u64),
    data: Option<NonNull<u8>>,
    len: usize,
}

// SAFETY: it owns its bytes as a `Box<[u8]>` does, and any thread may make the C API's calls.
unsafe impl Send for MappedFile {}
// SAFETY: a shared reference only reads.
unsafe impl Sync for MappedFile {}

impl MappedFile {
    /// Opens and maps a file that exists. [`Options`] can make one.
    ///
    /// # Safety
    ///
    /// Rust assumes that bytes behind a reference change only through that reference, and no type
    /// can promise that of a file. So for as long as the `MappedFile` lives:
    ///
    /// - Nothing else may write or shorten the file: no other mapping, descriptor or process.
    ///   Snapshot itself refuses only a process that also runs under Snapshot.
    /// - The exception is a file that is [shared](Options::share), or that a `fork` has passed on.
    ///   Each of its users must then touch the bytes only through a [`Transaction`], and none may
    ///   shorten it.
    /// - Code that the pass did not compile must not keep a pointer to the bytes and write through
    ///   it after its call has returned. That is no undefined behaviour, but a commit can miss it.
    pub unsafe fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        // SAFETY: the conditions are the same.
        unsafe { Options::new().open(path) }
    }

    /// Commits what is uncommitted, and begins a transaction. It waits for any other to end.
    #[inline]
    pub fn transaction(&mut self) -> io::Result<Transaction<'_>> {
        Transaction::begin(self, -1)
    }

    /// The same, but it fails with [`io::ErrorKind::TimedOut`] after `timeout`.
    pub fn transaction_within(&mut self, timeout: Duration) -> io::Result<Transaction<'_>> {
        let milliseconds = (timeout.as_nanos() + 999_999) / 1_000_000;
        Transaction::begin(self, milliseconds.try_into().unwrap_or(c_int::MAX))
    }

    /// Commits all changes, atomically and durably. If it fails they stay, to be tried again.
    #[inline]
    pub fn commit(&mut self) -> io::Result<()> {
        self.commit_with(0)
    }

    /// Commits without waiting for the device. A power cut may lose the commit, but not tear it.
    #[inline]
    pub fn commit_relaxed(&mut self) -> io::Result<()> {
        self.commit_with(sys::RELAXED)
    }

    /// Returns the bytes to the last commit.
    pub fn rollback(&mut self) -> io::Result<()> {
        // SAFETY: no reference to the bytes is alive.
        self.call(|| unsafe { sys::snapshot_rollback(self.address()) })
    }

    /// The number of the last commit. It rises by one with each that changes something.
    pub fn number(&self) -> io::Result<u64> {
        let mut number = 0;
        // SAFETY: it writes only `number`.
        self.call(|| unsafe { sys::snapshot_commit_number(self.address(), &mut number) })?;
        Ok(number)
    }

    /// Makes the file at least `size` bytes long, and maps all of it. It never shortens a file.
    ///
    /// Growth adds zeros, and commits. `grow(0)` maps what another process has added.
    pub fn grow(&mut self, size: usize) -> io::Result<()> {
        if isize::try_from(size).is_err() {
            return Err(invalid_input(&self.path, "cannot be that long"));
        }
        if self.length()? < size {
            // In a transaction, or two processes that ask for different sizes could shorten it.
            let transaction = self.transaction()?;
            let file = &*transaction.file;
            if file.length()? < size {
                // SAFETY: the file only grows.
                file.call(|| unsafe { sys::snapshot_set_length(file.fd, size as u64) })?;
            }
            transaction.commit()?;
        }
        let (before, length) = (self.len, self.length()?);
        if length == before {
            return Ok(());
        }
        // A private working copy cannot be mapped twice. The runtime keeps its changes meanwhile.
        self.unmap()?;
        self.map(length).or_else(|error| {
            self.map(before)?;
            Err(error)
        })
    }

    /// Commits, and closes the file. If the commit fails, the changes are dropped.
    pub fn close(mut self) -> io::Result<()> {
        let committed = self.commit();
        if committed.is_err() {
            self.discard();
        }
        committed.and(self.end())
    }

    #[inline]
    pub(crate) fn address(&self) -> *const c_void {
        self.data.map_or(ptr::null(), |data| data.as_ptr() as _)
    }

    #[inline]
    pub(crate) fn call(&self, call: impl FnOnce() -> c_int) -> io::Result<()> {
        attempt(&self.path, call).map(drop)
    }

    #[inline]
    pub(crate) fn commit_with(&mut self, flags: c_uint) -> io::Result<()> {
        // SAFETY: no reference to the bytes is alive.
        self.call(|| unsafe { sys::snapshot_commit(self.address(), flags) })
    }

    fn manage(&self, flags: c_uint) -> io::Result<()> {
        // SAFETY: the descriptor is this object's.
        self.call(|| unsafe { sys::snapshot_manage(self.fd, flags) })
    }

    fn length(&self) -> io::Result<usize> {
        let mut length = 0;
        // SAFETY: it writes only `length`.
        self.call(|| unsafe { sys::snapshot_get_length(self.fd, &mut length) })?;
        Ok(length as usize)
    }

    /// Even an empty file gets an address, by which the C API knows it.
    fn map(&mut self, len: usize) -> io::Result<()> {
        let mut data = sys::MAP_FAILED;
        self.call(|| {
            let (rights, kind) = (sys::PROT_READ_WRITE, sys::MAP_SHARED);
            // SAFETY: the kernel chooses the address, so nothing is replaced.
            data =
                unsafe { sys::snapshot_map(ptr::null_mut(), len.max(1), rights, kind, self.fd, 0) };
            -c_int::from(data == sys::MAP_FAILED)
        })?;
        (self.data, self.len) = (NonNull::new(data.cast()), len);
        Ok(())
    }

    fn unmap(&mut self) -> io::Result<()> {
        let len = mem::take(&mut self.len).max(1);
        match self.data.take() {
            // SAFETY: the mapping is this object's, and no reference to it is alive.
            Some(data) => self.call(|| unsafe { sys::snapshot_unmap(data.as_ptr().cast(), len) }),
            None => Ok(()),
        }
    }

    /// The runtime has said why, if either step fails.
    fn discard(&mut self) {
        let _ = self.rollback();
        let _ = self.manage(sys::DISCARD);
    }

    /// The runtime commits when the last mapping and descriptor have gone.
    fn end(&mut self) -> io::Result<()> {
        let unmapped = self.unmap();
        match mem::replace(&mut self.fd, -1) {
            -1 => unmapped,
            // SAFETY: the descriptor is this object's, and is not used again.
            fd => unmapped.and(self.call(|| unsafe { sys::snapshot_close(fd) })),
        }
    }

    #[inline]
    fn start(&self) -> *mut u8 {
        self.data.unwrap_or(NonNull::dangling()).as_ptr()
    }
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        if thread::panicking() && self.data.is_some() && self.rollback().is_err() {
            self.discard();
        }
        // After a failure the runtime prints a message, and turns an exit status of 0 into 1.
        let _ = self.end();
    }
}

impl Deref for MappedFile {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: `len` bytes are mapped, and the caller of `open` has promised that they keep still.
        unsafe { slice::from_raw_parts(self.start(), self.len) }
    }
}

impl DerefMut for MappedFile {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.start(), self.len) }
    }
}

impl AsRef<[u8]> for MappedFile {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsMut<[u8]> for MappedFile {
    fn as_mut(&mut self) -> &mut [u8] {
        self
    }
}

impl fmt::Debug for MappedFile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("MappedFile");
        fields.field("path", &self.path).field("len", &self.len);
        fields.finish()
    }
}
