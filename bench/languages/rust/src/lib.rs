//! Commits of random 8-byte updates: bench/updates/main.cpp in Rust, with its options and output.

use std::collections::HashMap;
use std::error::Error;
use std::path::Path;
use std::time::{Duration, Instant};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A word's index, and its new value.
pub type Update = (usize, u64);

/// A durable array of 8-byte words, which starts as zeros.
pub trait Array: Sized {
    fn create(path: &Path, words: usize) -> Result<()>;
    fn open(path: &Path, variant: &str) -> Result<Self>;
    /// Makes the updates in order, and returns once they are durable.
    fn commit(&mut self, updates: &[Update]) -> Result<()>;
    fn read(&self) -> Result<Vec<u64>>;
}

struct Writer {
    state: u64,
    serial: u64,
    words: usize,
    updates: Vec<Update>,
}

impl Writer {
    fn new(words: usize, count: usize) -> Self {
        Self {
            state: 0,
            serial: 0,
            words,
            updates: vec![(0, 0); count],
        }
    }

    /// SplitMix64, as in bench/harness/harness.h.
    fn next(&mut self) -> &[Update] {
        for update in &mut self.updates {
            self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
            let mut x = self.state;
            x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
            let index = (u128::from(x ^ (x >> 31)) * self.words as u128) >> 64;
            self.serial += 1;
            *update = (index as usize, self.serial);
        }
        &self.updates
    }
}

pub fn run<A: Array>() -> Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let usage = "usage: PROGRAM FILE updates=N mib=N ms=N [variant=NAME]";
    let path = Path::new(arguments.get(1).ok_or(usage)?);
    let options: HashMap<_, _> = arguments
        .iter()
        .filter_map(|word| word.split_once('='))
        .collect();
    let number = |name| -> Result<usize> { Ok(options.get(name).ok_or(usage)?.parse()?) };
    let (words, count) = (number("mib")? << 17, number("updates")?);
    let duration = Duration::from_millis(number("ms")? as u64);

    A::create(path, words)?;
    let mut array = A::open(path, options.get("variant").unwrap_or(&""))?;
    // A zero to each page, so that first touches are behind every system.
    let pages: Vec<Update> = (0..words).step_by(512).map(|index| (index, 0)).collect();
    pages
        .chunks(256)
        .try_for_each(|updates| array.commit(updates))?;

    let (mut writer, mut commits) = (Writer::new(words, count), 0);
    let start = Instant::now();
    while start.elapsed() < duration {
        for _ in 0..61 {
            array.commit(writer.next())?;
            commits += 1;
        }
    }
    drop(array);
    println!(
        "commit ns={}",
        start.elapsed().as_secs_f64() * 1e9 / f64::from(commits)
    );

    let (mut writer, mut expected) = (Writer::new(words, count), vec![0; words]);
    for _ in 0..commits {
        for &(index, value) in writer.next() {
            expected[index] = value;
        }
    }
    if A::open(path, "")?.read()? != expected {
        return Err("the reopened file differs from what was committed".into());
    }
    Ok(())
}
