//! A CI system hides its secrets in its log, but not in our files and reports.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use common::{IoContext, secrets};
use results::journal::JournalEntry;
use sys::atomic::{Access, Draft};
use walkdir::WalkDir;

pub fn hide_in_entry(entry: &mut JournalEntry) {
    let texts = match entry {
        JournalEntry::Start(_) => return,
        JournalEntry::Result(finished) => vec![&mut finished.message, &mut finished.detail],
        JournalEntry::Problem(text) | JournalEntry::Cut(text) => vec![text],
    };
    texts.into_iter().for_each(|text| secrets::here().hide(text));
}

/// In the logs and reports that commands have written below `run_dir`.
pub fn hide_in_files(run_dir: &Path) {
    let is_wanted = |entry: &walkdir::DirEntry| {
        entry.depth() != 1
            || ["logs", "reports-", "running-"]
                .iter()
                .any(|it| entry.file_name().as_encoded_bytes().starts_with(it.as_bytes()))
    };
    let entries = WalkDir::new(run_dir).into_iter().filter_entry(|it| secrets::here().are_any() && is_wanted(it));
    for file in entries.flatten().filter(|entry| entry.file_type().is_file()) {
        hide_in_file(file.path()).on("hide secrets in", file.path()).unwrap_or_else(|error| error.log());
    }
}

fn hide_in_file(path: &Path) -> io::Result<()> {
    let mut file = File::open(path)?;
    let found = file.metadata()?;
    // Most files have none, and are not written again. One that something still adds to must not hold us for ever.
    if !secrets::here().copy_hidden((&file).take(found.len()), io::sink())? {
        return Ok(());
    }
    file.rewind()?;
    let mut draft = Draft::new(sys::dir::parent(path), Access::Mode(found.permissions().mode() & 0o777))?;
    secrets::here().copy_hidden(file.take(found.len()), &mut draft)?;
    draft.replace(path)
}
