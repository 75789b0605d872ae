//! Reading a file while it is written.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::os::raw::c_int;
use std::path::{Path, PathBuf};
use std::{fmt, io, ptr};

use crate::error::{attempt, c_path};
use crate::sys;

/// A file at one commit, read-only and still, while any process goes on writing it.
///
/// ```
/// # let folder = std::env::temp_dir().join(format!("snapshot-view-{}", std::process::id()));
/// # std::fs::create_dir(&folder)?;
/// # std::env::set_current_dir(&folder)?;
/// // SAFETY: only this program writes the file, and it commits little.
/// let mut file = unsafe { snapshot::Options::new().size(1).open("score")? };
/// let mut view = unsafe { snapshot::View::open("score")? };
/// file[0] = 7;
/// file.commit()?;
/// assert_eq!(view[0], 0);
/// view.refresh()?;
/// assert_eq!(view[0], 7);
/// view.close()?;
/// # file.close()?;
/// # std::fs::remove_dir_all(folder)?;
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// A refresh may move the bytes, so no reference outlasts one:
///
/// ```compile_fail,E0502
/// fn first(view: &mut snapshot::View) -> std::io::Result<u8> {
///     let first = &view[0];
///     view.refresh()?;
///     Ok(*first)
/// }
/// ```
pub struct View {
    path: PathBuf,
    raw: *mut sys::View,
    bytes: *const [u8],
}

// SAFETY: one thread at a time may refresh or close a view, whichever has opened it.
unsafe impl Send for View {}
// SAFETY: any number of threads may read one.
unsafe impl Sync for View {}

impl View {
    /// Opens the latest commit, which the writer then keeps for this view: the view **pins** it.
    ///
    /// # Safety
    ///
    /// The bytes keep still only for as long as the pin holds. So while the view lives:
    ///
    /// - Only programs that run under Snapshot may write the file.
    /// - The writer must have no cause to break the pin. It does that when its log would pass
    ///   `SNAPSHOT_LOG_LIMIT` or fill the disk, and when the file is renamed, linked or emptied.
    ///
    /// Otherwise the bytes may change under a reference, or raise `SIGBUS`. [`refresh`](Self::refresh)
    /// and [`close`](Self::close) tell afterwards if that may have happened.
    pub unsafe fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref().to_owned();
        let name = c_path(&path)?;
        let mut raw = ptr::null_mut();
        attempt(&path, || {
            // SAFETY: `name` is a C string.
            raw = unsafe { sys::snapshot_view_open(name.as_ptr()) };
            -c_int::from(raw.is_null())
        })?;
        let mut view = Self {
            path,
            raw,
            bytes: &[],
        };
        view.find_bytes();
        Ok(view)
    }

    /// The number of the view's commit.
    pub fn number(&self) -> u64 {
        // SAFETY: the view is open.
        unsafe { sys::snapshot_view_number(self.raw) }
    }

    /// Moves on to the latest commit, at the cost of what has changed.
    ///
    /// It fails with `ESTALE` if the pin was broken. The view is then empty: open a new one.
    pub fn refresh(&mut self) -> io::Result<()> {
        self.bytes = &[];
        // SAFETY: the view is open, and no reference to its bytes is alive.
        attempt(&self.path, || unsafe {
            sys::snapshot_view_refresh(self.raw)
        })?;
        self.find_bytes();
        Ok(())
    }

    /// Lets go of the commit as dropping the view does, and confirms that the view has stood still.
    pub fn close(self) -> io::Result<()> {
        let mut view = ManuallyDrop::new(self);
        let path = std::mem::take(&mut view.path);
        // SAFETY: the view is open, and is not dropped afterwards.
        attempt(&path, || unsafe { sys::snapshot_view_close(view.raw) }).map(drop)
    }

    fn find_bytes(&mut self) {
        let mut len = 0;
        // SAFETY: the view is open, and it writes only `len`.
        let data = unsafe { sys::snapshot_view_data(self.raw, &mut len) };
        if len != 0 {
            self.bytes = ptr::slice_from_raw_parts(data.cast(), len);
        }
    }
}

impl Drop for View {
    fn drop(&mut self) {
        // SAFETY: the view is open.
        unsafe { sys::snapshot_view_close(self.raw) };
    }
}

impl Deref for View {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: they stay until a refresh, and the caller of `open` has promised that they keep still.
        unsafe { &*self.bytes }
    }
}

impl AsRef<[u8]> for View {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for View {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("View");
        fields.field("path", &self.path).field("len", &self.len());
        fields.field("number", &self.number()).finish()
    }
}
