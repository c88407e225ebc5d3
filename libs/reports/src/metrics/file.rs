//! A tool's report on disk. It may be in any encoding, since only its ASCII matters.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::tools;

/// A larger one gives no number.
const LARGEST: u64 = 256 << 20;
/// So much of a file tells whose report it is.
const START: u64 = 64 << 10;

fn start_of(path: &Path, most: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    common::text::utf8(File::open(path)?)?.take(most).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// A pipe is none, since it can be read only once.
pub fn is_a_report(path: &Path) -> bool {
    path.is_file() && start_of(path, START).is_ok_and(|start| tools::is_a_report(&start))
}

/// It has one value at least. The error is a clause that names the file.
pub fn of_report(path: &Path) -> Result<Vec<(&'static str, f64)>, String> {
    let values =
        match path.metadata().and_then(|it| (it.len() <= LARGEST).then(|| start_of(path, u64::MAX)).transpose()) {
            Ok(Some(text)) => tools::of_report(&text),
            Ok(None) => Err(format!("is larger than the limit of {}", common::units::show_size(LARGEST))),
            Err(why) => Err(format!("cannot be read: {why}")),
        };
    let some = |values: Vec<_>| if values.is_empty() { Err("has no metric in it".to_owned()) } else { Ok(values) };
    values.and_then(some).map_err(|why| format!("{} {why}", path.display()))
}
