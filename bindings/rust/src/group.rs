//! Commits of several files at once.

use std::io;

use crate::{sys, MappedFile, Transaction};

/// One transaction on several files. After any crash, all of them have its changes or none has.
///
/// ```
/// # let folder = std::env::temp_dir().join(format!("snapshot-group-{}", std::process::id()));
/// # std::fs::create_dir(&folder)?;
/// # std::env::set_current_dir(&folder)?;
/// // SAFETY: nothing else maps or writes the files.
/// let open = |name| unsafe { snapshot::Options::new().size(4096).open(name) };
/// let (mut index, mut data) = (open("index")?, open("data")?);
///
/// let mut group = snapshot::Group::begin([&mut index, &mut data])?;
/// let [index_bytes, data_bytes] = group.bytes_mut();
/// data_bytes[..5].copy_from_slice(b"hello");
/// index_bytes[0] = 5;
/// group.commit()?;
/// # assert_eq!(&data[..index[0].into()], b"hello");
/// # drop((index, data));
/// # std::fs::remove_dir_all(folder)?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "a group that is dropped rolls back"]
pub struct Group<'files, const N: usize> {
    transactions: [Transaction<'files>; N],
}

impl<'files, const N: usize> Group<'files, N> {
    /// Begins a transaction on each file.
    ///
    /// Every process takes the files in one order, however it lists them, so no two wait for each
    /// other.
    pub fn begin(files: [&'files mut MappedFile; N]) -> io::Result<Self> {
        let mut in_order: Vec<_> = files.into_iter().enumerate().collect();
        in_order.sort_by_key(|(_, file)| file.identity);
        let mut begun = [(); N].map(|()| None);
        for (place, file) in in_order {
            begun[place] = Some(file.transaction()?);
        }
        let transactions = begun.map(|each| each.expect("each place has had its file"));
        Ok(Self { transactions })
    }

    /// The bytes of the files, in the order in which they were given.
    pub fn bytes_mut(&mut self) -> [&mut [u8]; N] {
        let mut transactions = self.transactions.iter_mut();
        [(); N].map(|()| &mut **transactions.next().expect("there are N of them"))
    }

    /// Commits all the files, atomically and durably. If that fails, all are rolled back.
    pub fn commit(self) -> io::Result<()> {
        commit_all(self.transactions)
    }
}

/// Commits any number of transactions as one. If that fails, all are rolled back.
///
/// Processes that share the files must begin the transactions in the same order, as [`Group`] does.
pub fn commit_all<'files>(
    transactions: impl IntoIterator<Item = Transaction<'files>>,
) -> io::Result<()> {
    let transactions: Vec<_> = transactions.into_iter().collect();
    let addresses: Vec<_> = transactions
        .iter()
        .map(|each| each.file.address())
        .collect();
    // SAFETY: the array has that many addresses, and no reference to the files' bytes is alive.
    let commit = || unsafe { sys::snapshot_commit_all(addresses.as_ptr(), addresses.len(), 0) };
    transactions
        .first()
        .map_or(Ok(()), |first| first.file.call(commit))
}
