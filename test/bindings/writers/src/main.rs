//! `writers FILE HOW` changes a mapping through one part of the standard library, syncs and aborts.
//! Much of that library is precompiled, and so has not been through the pass.

use std::fs::{File, OpenOptions};
use std::hint::black_box;
use std::io::{self, BufReader, Cursor, IoSliceMut, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::Mutex;
use std::{env, process, thread};

fn slices(bytes: &mut [u8]) {
    bytes[..5000].fill(black_box(7));
    bytes[5000..5005].copy_from_slice(b"hello");
    bytes.copy_within(4990..5010, 9000);
    bytes[4000..10_000].rotate_left(black_box(777));
    bytes[100..9000].reverse();
    bytes[..10_000].make_ascii_uppercase();
    bytes[8000..12_000].sort();
    bytes[20_000..24_000].sort_unstable_by(|a, b| b.cmp(a));
}

fn formatting(bytes: &mut [u8]) -> io::Result<()> {
    write!(
        &mut bytes[100..],
        "{} {:?} {:>9.3}",
        black_box(-12),
        "text",
        0.125
    )?;
    Cursor::new(&mut bytes[5000..]).write_all(black_box(b"through a cursor"))?;
    black_box('\u{20ac}').encode_utf8(&mut bytes[9000..]);
    Ok(())
}

fn reading(bytes: &mut [u8], source: &str) -> io::Result<()> {
    let mut file = File::open(source)?;
    file.read_exact(&mut bytes[100..5000])?;
    file.read_exact_at(&mut bytes[9000..9100], 3)?;
    let (first, second) = bytes[12_000..12_200].split_at_mut(50);
    let count = file.read_vectored(&mut [IoSliceMut::new(first), IoSliceMut::new(second)])?;
    assert_eq!(count, 200);
    BufReader::new(file).read_exact(&mut bytes[20_000..20_030])?;
    io::stdin().read_exact(&mut bytes[30_000..30_005])?;
    io::repeat(9).read_exact(&mut bytes[40_000..40_100])
}

fn threads(bytes: &mut [u8]) {
    let (head, rest) = bytes.split_at_mut(4096);
    let start = head.as_mut_ptr();
    // SAFETY: the page is aligned, long enough for both, and borrowed for as long as they are.
    // On Linux, zeros are an unlocked mutex.
    let (counter, total) = unsafe {
        let mutex = start.add(64).cast::<Mutex<u64>>();
        mutex.write_bytes(0, 1); // Mutex::new would leave anything in the padding.
        (&*start.cast::<AtomicU64>(), &*mutex)
    };
    thread::scope(|scope| {
        for part in rest.chunks_mut(20_000) {
            scope.spawn(move || {
                for byte in part {
                    *byte = 3;
                    counter.fetch_add(1, Ordering::Relaxed);
                    *total.lock().unwrap() += 2;
                }
            });
        }
    });
}

fn main() -> io::Result<()> {
    let arguments: Vec<String> = env::args().collect();
    let file = OpenOptions::new()
        .read(true)
        .write(true)
        .open(&arguments[1])?;
    // SAFETY: nothing else uses the file.
    let mut mapping = unsafe { memmap2::MmapMut::map_mut(&file)? };
    match arguments[2].as_str() {
        "slices" => slices(&mut mapping),
        "formatting" => formatting(&mut mapping)?,
        "reading" => reading(&mut mapping, &arguments[3])?,
        _ => threads(&mut mapping),
    }
    mapping.flush()?;
    process::abort()
}
