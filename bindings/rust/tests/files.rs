//! What the examples in the documentation leave out: failures, growth, and other processes.

use std::io::{BufRead, BufReader, ErrorKind};
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use snapshot::{errno_of, Group, MappedFile, Options, View};

struct Folder(PathBuf);

impl Folder {
    fn new(name: &str) -> Self {
        let path = env::temp_dir().join(format!("snapshot-{name}-{}", process::id()));
        fs::create_dir(&path).unwrap();
        Self(path)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).unwrap();
    }
}

fn open(path: &Path, size: usize, is_shared: bool) -> MappedFile {
    // SAFETY: each test has its own files, and uses a shared one only in transactions.
    unsafe { Options::new().size(size).share(is_shared).open(path) }.unwrap()
}

#[test]
fn a_dropped_guard_rolls_back_and_a_dropped_file_commits() {
    let folder = Folder::new("drops");
    let path = folder.0.join("data");
    let mut file = open(&path, 3, false);
    file[0] = 1;
    file.transaction().unwrap()[1] = 2;
    file[2] = 3;
    drop(file);
    assert_eq!(fs::read(path).unwrap(), [1, 0, 3]);
}

#[test]
fn a_panic_that_drops_the_file_commits_nothing() {
    let folder = Folder::new("panic");
    let path = folder.0.join("data");
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let mut file = open(&path, 2, false);
        file[0] = 1;
        panic!("half way");
    }));
    assert!(outcome.is_err());
    assert_eq!(fs::read(path).unwrap(), [0, 0]);
}

#[test]
fn a_size_only_grows_a_file() {
    let folder = Folder::new("growth");
    let path = folder.0.join("data");
    let mut file = open(&path, 0, false);
    assert!(file.is_empty());
    file.grow(2).unwrap();
    file[1] = 7;
    file.grow(1 << 20).unwrap();
    assert_eq!((file.len(), file[1]), (1 << 20, 7));
    file.close().unwrap();
    assert_eq!(open(&path, 5, false).len(), 1 << 20);
}

#[test]
fn a_dropped_group_rolls_back_every_file() {
    let folder = Folder::new("groups");
    let [mut first, mut second] = ["a", "b"].map(|name| open(&folder.0.join(name), 1, false));
    for bytes in Group::begin([&mut second, &mut first]).unwrap().bytes_mut() {
        bytes[0] = 1;
    }
    assert_eq!((first[0], second[0]), (0, 0));
}

#[test]
fn errors_have_a_kind_and_name_the_file() {
    let folder = Folder::new("errors");
    // SAFETY: there are no such files.
    let [missing, odd] = ["missing", "a\0b"].map(|name| unsafe { View::open(folder.0.join(name)) });
    let missing = missing.unwrap_err();
    assert_eq!(
        (missing.kind(), errno_of(&missing)),
        (ErrorKind::NotFound, Some(2))
    );
    assert!(missing.to_string().contains("missing"));
    assert_eq!(odd.unwrap_err().kind(), ErrorKind::InvalidInput);
}

/// The test runs itself again as the process that is killed.
#[test]
fn the_transaction_of_a_killed_process_is_rolled_back() {
    if let Some(path) = env::var_os("FILE_TO_HOLD") {
        let mut file = open(path.as_ref(), 1, true);
        let mut transaction = file.transaction().unwrap();
        transaction[0] = 9;
        println!("inside");
        loop {
            thread::park();
        }
    }
    let folder = Folder::new("kill");
    let path = folder.0.join("data");
    let mut file = open(&path, 1, true);
    let mut holder = Command::new(env::current_exe().unwrap())
        .args(["--nocapture", "the_transaction_of_a_killed_process"])
        .env("FILE_TO_HOLD", &path)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(holder.stdout.take().unwrap()).lines();
    let is_inside = lines.any(|line| line.unwrap().ends_with("inside"));
    let waited = file.transaction_within(Duration::from_millis(20)).map(drop);
    holder.kill().unwrap();
    holder.wait().unwrap();
    assert!(is_inside);
    assert_eq!(waited.unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!(file.transaction().unwrap()[0], 0);
}

#[test]
fn it_knows_whether_the_pass_has_compiled_it() {
    let has_pass = env::var("RUSTC_WRAPPER").map_or(false, |path| path.ends_with("snapshot-rustc"));
    assert_eq!(snapshot::is_instrumented(), has_pass);
}
