//! Mapped files that a crash cannot tear.
//!
//! The program changes a [`MappedFile`] with ordinary stores. They reach the file only in a
//! **commit**, and after a kill or a power cut the file is as it was at one commit.
//!
//! ```
//! # let folder = std::env::temp_dir().join(format!("snapshot-lib-{}", std::process::id()));
//! # std::fs::create_dir(&folder)?;
//! # std::env::set_current_dir(&folder)?;
//! // SAFETY: nothing else maps or writes the file.
//! let mut file = unsafe { snapshot::Options::new().size(8192).open("counter.dat")? };
//!
//! let mut transaction = file.transaction()?; // It rolls back if it is dropped.
//! transaction[0] += 1;
//! transaction[8000] += 1; // After any crash, both pages have changed or neither has.
//! transaction.commit()?;
//! # assert_eq!((file[0], file[8000]), (1, 1));
//! # file.close()?;
//! # std::fs::remove_dir_all(folder)?;
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! A [`Group`] commits several files as one, and a [`View`] reads a file while it is written.
//!
//! Build with `snapshot-cargo`, so that the compiler tells Snapshot of each store. With plain
//! `cargo` the crate is as safe, but asks the kernel which pages were written, and that is slower.

#![deny(missing_docs, unsafe_op_in_unsafe_fn)]
#![warn(clippy::undocumented_unsafe_blocks)]

mod error;
mod file;
mod group;
mod sys;
mod transaction;
mod view;

pub use error::errno_of;
pub use file::{MappedFile, Options};
pub use group::{commit_all, Group};
pub use sys::is_instrumented;
pub use transaction::Transaction;
pub use view::View;
