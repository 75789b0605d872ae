//! redb with its default durability, which flushes once for each commit. A row has eight words.

use std::path::Path;

use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};
use updates::{Array, Result, Update};

const ROW_WORDS: usize = 8;
const ROWS: TableDefinition<u64, [u64; ROW_WORDS]> = TableDefinition::new("rows");

struct Redb(Database);

impl Array for Redb {
    fn create(path: &Path, words: usize) -> Result<()> {
        let database = Database::create(path)?;
        let transaction = database.begin_write()?;
        let mut rows = transaction.open_table(ROWS)?;
        for key in 0..words / ROW_WORDS {
            rows.insert(key as u64, [0; ROW_WORDS])?;
        }
        drop(rows);
        Ok(transaction.commit()?)
    }

    fn open(path: &Path, _variant: &str) -> Result<Self> {
        Ok(Self(Database::open(path)?))
    }

    fn commit(&mut self, updates: &[Update]) -> Result<()> {
        let transaction = self.0.begin_write()?;
        let mut rows = transaction.open_table(ROWS)?;
        for &(index, value) in updates {
            let key = (index / ROW_WORDS) as u64;
            let mut row = rows.get(key)?.ok_or("a row is missing")?.value();
            row[index % ROW_WORDS] = value;
            rows.insert(key, row)?;
        }
        drop(rows);
        Ok(transaction.commit()?)
    }

    fn read(&self) -> Result<Vec<u64>> {
        let mut words = Vec::new();
        for row in self.0.begin_read()?.open_table(ROWS)?.iter()? {
            words.extend(row?.1.value());
        }
        Ok(words)
    }
}

fn main() -> Result<()> {
    updates::run::<Redb>()
}
