//! Keeps the tool logs of a run that failed.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Component, Path, PathBuf};

use common::glob::Globs;
use common::{Error, IoContext, Result};
use sys::atomic::{Access, Draft};
use walkdir::WalkDir;

const MOST_FILES: usize = 200;
/// Of a longer log, the two ends are kept.
const LARGEST: u64 = 32 << 20;

/// Copies the newest files that match `patterns` into `to`, each under its own path.
pub fn keep(patterns: &[String], to: &Path, build_dir: &Path) -> Result<()> {
    let mut found = Vec::new();
    for pattern in patterns.iter().map(|pattern| pattern.trim_start_matches("./")) {
        let glob = Globs::for_files(&[pattern]).map_err(Error::bad_input)?;
        let is_literal = |part: &&std::ffi::OsStr| !part.to_string_lossy().contains(['*', '?', '[', '{', '\\']);
        let base: PathBuf = Path::new(pattern).iter().take_while(is_literal).collect();
        let depth = if pattern.contains("**") { 64 } else { Path::new(pattern).iter().count() - base.iter().count() };
        found.extend(files_below(&base, depth, build_dir).filter(|path| glob.is_match(path)));
    }
    found.sort();
    found.dedup();
    found.sort_by_cached_key(|path| std::cmp::Reverse(fs::metadata(path).and_then(|it| it.modified()).ok()));
    if found.len() > MOST_FILES {
        log::warn!("keeping the newest {MOST_FILES} of {} logs", found.len());
    }
    for path in found.iter().take(MOST_FILES) {
        let target =
            to.join(path.components().filter(|part| matches!(part, Component::Normal(_))).collect::<PathBuf>());
        if let Err(error) = copy(path, to, &target).on("keep the log", path) {
            log::warn!("{error}");
        }
    }
    Ok(())
}

/// The files at most `depth` below `base`, which may be empty. Follows a link only where `base` names it, or to a file.
fn files_below(base: &Path, depth: usize, build_dir: &Path) -> impl Iterator<Item = PathBuf> {
    WalkDir::new(Path::new(".").join(base))
        .max_depth(depth)
        .into_iter()
        .filter_entry(move |entry| !std::path::absolute(entry.path()).is_ok_and(|path| path == build_dir))
        .flatten()
        .map(|entry| entry.path().strip_prefix(".").unwrap_or(entry.path()).to_owned())
        .filter(|path| path.is_file())
}

fn copy(from: &Path, base: &Path, target: &Path) -> io::Result<()> {
    let mut log = File::open(from)?;
    sys::dir::create_below(base, sys::dir::parent(target))?;
    let mut draft = Draft::new(sys::dir::parent(target), Access::Shared)?;
    if log.metadata()?.len() > LARGEST {
        io::copy(&mut (&log).take(LARGEST / 2), &mut draft)?;
        draft.write_all(b"\n[the middle of this log was left out]\n")?;
        log.seek(SeekFrom::End(-(LARGEST as i64) / 2))?;
    }
    io::copy(&mut log.take(LARGEST), &mut draft)?;
    draft.replace(target)
}
