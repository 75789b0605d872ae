//! stripes write|copy FILE: test_java_and_rust.py says what it does.

use std::io::Read;
use std::{env, fs, io};

fn fill(bytes: &mut [u8], step: u64) {
    for word in bytes.chunks_mut(8) {
        word.copy_from_slice(&step.to_ne_bytes());
    }
}

fn main() -> io::Result<()> {
    let arguments: Vec<String> = env::args().collect();
    let path = &arguments[2];
    let file = fs::File::options().read(true).write(true).open(path)?;
    let mut map = unsafe { memmap2::MmapMut::map_mut(&file)? };
    let mut step = u64::from_ne_bytes(map[..8].try_into().unwrap());
    if arguments[1] == "write" {
        loop {
            map.flush()?;
            println!("{step}");
            step += 1;
            fill(&mut map, step);
        }
    }
    fill(&mut map, step + 1);
    fs::copy(path, format!("{path}.copy"))?;
    println!("copied");
    io::stdin().read_to_end(&mut Vec::new())?;
    Ok(())
}
