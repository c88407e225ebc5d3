//! The kernel opens a script's interpreter and a program's loader by itself, where no watcher sees it.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const ELF_OF_64_BITS: &[u8] = b"\x7fELF\x02\x01";
const HEADER_OF_THE_LOADER: u64 = 3;

/// What the kernel also executes for `program`, which is a regular file.
pub fn of(program: &Path) -> Option<PathBuf> {
    let file = File::open(program).ok()?;
    let read = |place: u64, length: usize| {
        let mut bytes = vec![0; length];
        file.read_at(&mut bytes, place).ok().map(|read| bytes[..read].to_vec())
    };
    let start = read(0, 4096)?;
    let first_word = |text: &[u8], ends: &[u8]| {
        text.split(|byte| ends.contains(byte)).find(|word| !word.is_empty()).map(|word| OsStr::from_bytes(word).into())
    };
    if let Some(line) = start.strip_prefix(b"#!") {
        return first_word(line.split(|&byte| byte == b'\n').next()?, b" \t\0");
    }
    start.starts_with(ELF_OF_64_BITS).then_some(())?;
    let (table, size, count) =
        (number(&start, 32, 8)?, number(&start, 54, 2)? as usize, number(&start, 56, 2)? as usize);
    let headers = read(table, (size * count).min(1 << 16))?;
    let header = headers.chunks(size.max(1)).find(|header| number(header, 0, 4) == Some(HEADER_OF_THE_LOADER))?;
    first_word(&read(number(header, 8, 8)?, 4096)?, b"\0")
}

fn number(bytes: &[u8], place: usize, length: usize) -> Option<u64> {
    Some(bytes.get(place..place + length)?.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
}

#[test]
fn a_script_has_its_first_word_and_the_shell_its_loader() {
    let dir = tempfile::tempdir().unwrap();
    for (text, interpreter) in
        [("#! /bin/sh -e\necho", Some("/bin/sh")), ("#!\n/bin/sh", None), ("\x7fELF\x02\x01", None)]
    {
        std::fs::write(dir.path().join("program"), text).unwrap();
        assert_eq!(of(&dir.path().join("program")), interpreter.map(PathBuf::from));
    }
    assert!(of("/bin/sh".as_ref()).is_some_and(|loader| loader.is_file() && loader.to_string_lossy().contains("ld-")));
}
