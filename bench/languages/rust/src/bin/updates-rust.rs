//! Stores and a commit, through the crate. With variant=transaction, each commit has a transaction.

use std::path::Path;

use snapshot::MappedFile;
use updates::{Array, Result, Update};

struct Mapped {
    file: MappedFile,
    has_transactions: bool,
}

fn store(bytes: &mut [u8], updates: &[Update]) {
    for &(index, value) in updates {
        bytes[8 * index..][..8].copy_from_slice(&value.to_ne_bytes());
    }
}

impl Array for Mapped {
    fn create(path: &Path, words: usize) -> Result<()> {
        Ok(std::fs::write(path, vec![0; 8 * words])?)
    }

    fn open(path: &Path, variant: &str) -> Result<Self> {
        // SAFETY: the file is this run's own.
        let file = unsafe { MappedFile::open(path)? };
        Ok(Self {
            file,
            has_transactions: variant == "transaction",
        })
    }

    fn commit(&mut self, updates: &[Update]) -> Result<()> {
        if self.has_transactions {
            let mut transaction = self.file.transaction()?;
            store(&mut transaction, updates);
            return Ok(transaction.commit()?);
        }
        store(&mut self.file, updates);
        Ok(self.file.commit()?)
    }

    fn read(&self) -> Result<Vec<u64>> {
        self.file
            .chunks(8)
            .map(|word| Ok(u64::from_ne_bytes(word.try_into()?)))
            .collect()
    }
}

fn main() -> Result<()> {
    updates::run::<Mapped>()
}
