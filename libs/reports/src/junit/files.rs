//! Finding JUnit reports on disk, and reading them.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use common::{Error, IoContext, Result, text};

use super::case::{Case, Reading};
use super::tokenizer::Tokenizer;
use super::{foreign, reader};

const DEEPEST: usize = 64;
/// Enough of a file to tell its kind.
pub const START: u64 = 4096;

/// The JUnit reports in and below `dir`, sorted: each `*.xml` that is not plainly another kind of document, and each
/// report of another format that has a failure. Hidden names are passed over.
/// A directory that is not there has none.
pub fn find(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut reports = Vec::new();
    for path in files_below(dir, ".xml")? {
        match reader::foreign_root(&start_of(&path)?) {
            Some(root) if foreign::format_of(&root).is_none() || !has_foreign_failure(&path)? => {
                log::info!("passing over {path:?}: its root is <{root}>, so it is no JUnit report");
            }
            _ => reports.push(path),
        }
    }
    Ok(reports)
}

fn has_foreign_failure(path: &Path) -> Result<bool> {
    text::utf8(open(path)?).and_then(|text| foreign::has_failure(&mut Tokenizer::new(text))).on("read", path)
}

/// The files in and below `top` whose names have this ending, in any case, sorted.
pub fn files_below(top: &Path, ending: &str) -> Result<Vec<PathBuf>> {
    let (mut files, mut pending) = (Vec::new(), vec![(top.to_owned(), 0)]);
    // Links are followed, as Bazel's test logs need, and each directory is entered once.
    let mut entered = std::collections::HashSet::new();
    while let Some((dir, depth)) = pending.pop() {
        if depth > DEEPEST {
            return Err(Error::bad_input(format!("{dir:?} lies deeper than the limit of {DEEPEST} directories")));
        }
        let names = sys::dir::list(&dir).on("list", &dir)?;
        if names.is_empty() || !entered.insert(fs::canonicalize(&dir).on("find", &dir)?) {
            continue;
        }
        for name in names.iter().filter(|name| !name.as_encoded_bytes().starts_with(b".")) {
            let path = dir.join(name);
            match fs::metadata(&path) {
                Ok(found) if found.is_dir() => pending.push((path, depth + 1)),
                Ok(found) if !found.is_file() => {}
                // We may list `dir` but not enter it, so this could be a directory of reports.
                Err(why) if why.kind() == std::io::ErrorKind::PermissionDenied && !path.is_symlink() => {
                    return Err(Error::io("look at", &path, why));
                }
                _ if name.as_encoded_bytes().to_ascii_lowercase().ends_with(ending.as_bytes()) => files.push(path),
                _ => {}
            }
        }
    }
    files.sort();
    Ok(files)
}

pub fn open(path: &Path) -> Result<File> {
    let file = sys::dir::open_fresh(path).on("read", path)?;
    file.ok_or_else(|| Error::not_found(format!("cannot read {path:?}: there is no such file")))
}

fn start_of(path: &Path) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    text::utf8(open(path)?.take(START)).and_then(|mut text| text.read_to_end(&mut start)).on("read", path)?;
    Ok(start)
}

/// Gives `each` the closed cases of a JUnit report. The caller decides what to say if it was cut short.
pub fn read_junit(path: &Path, each: impl FnMut(Case)) -> Result<Reading> {
    junit_from(open(path)?, path, each)
}

pub fn junit_from(input: impl Read, path: &Path, each: impl FnMut(Case)) -> Result<Reading> {
    let name = path.display().to_string();
    let reading = reader::read(text::utf8(input).on("read", path)?, &name, each)?;
    if let Some(warning) = reading.dropped_times(&name) {
        log::warn!("{warning}");
    }
    Ok(reading)
}
