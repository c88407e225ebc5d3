//! Finds the files that match a stage's patterns and that a run has written.
//!
//! A file is this run's if it differs from how it was at the run's start, so no two clocks are compared.

use std::cmp::Reverse;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use common::variables;
use plan::glob::{Globs, SPECIAL, literal};
use walkdir::WalkDir;

const DEEPEST: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    pub inode: u64,
    pub length: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

pub struct Pattern {
    /// With its variables expanded.
    pub text: String,
    glob: Globs,
    /// What is never searched, unless the pattern starts inside it.
    build_dir: PathBuf,
}

impl Pattern {
    /// Expands `pattern` with the run's `own` variables and the environment.
    pub fn new(pattern: &str, own: &[(&str, OsString)], build_dir: &Path) -> Result<Self, String> {
        let value = |name: &str| variables::value(name, own).map(|value| literal(&value));
        let expanded = variables::expand(pattern, value).map_err(|name| format!("${name} is not set"))?;
        let text = Path::new(expanded.trim_start_matches("./")).components().collect::<PathBuf>();
        let text = text.to_string_lossy().into_owned();
        Ok(Self { glob: Globs::for_files(&[&text])?, text, build_dir: build_dir.to_owned() })
    }

    /// Its parts up to the first that has a wildcard, as a path; and how many parts follow.
    pub fn base(&self) -> (PathBuf, usize) {
        let parts = Path::new(&self.text).iter();
        let base: PathBuf = parts.clone().map_while(plain).collect();
        let rest = parts.count() - base.iter().count();
        (base, rest)
    }

    /// The files that match, and with `whole_dirs` those below a directory that does. It follows a link only where the
    /// pattern names it, or to a file.
    pub fn files(&self, whole_dirs: bool) -> Vec<PathBuf> {
        let (base, rest) = self.base();
        let found = self.below(&base, if self.text.contains("**") { DEEPEST } else { rest });
        let found = found.filter(|path| self.text == "." || self.glob.is_match(path));
        let found = found.flat_map(|path| self.below(&path, if whole_dirs { DEEPEST } else { 0 }));
        found.filter(|path| path.is_file()).collect()
    }

    fn below(&self, base: &Path, depth: usize) -> impl Iterator<Item = PathBuf> + use<'_> {
        WalkDir::new(Path::new(".").join(base))
            .max_depth(depth)
            .into_iter()
            .filter_entry(|entry| !std::path::absolute(entry.path()).is_ok_and(|path| path == self.build_dir))
            .flatten()
            .map(|entry| entry.path().strip_prefix(".").unwrap_or(entry.path()).to_owned())
    }
}

/// Each of `paths` once, the last to be modified first.
pub fn newest_first(mut paths: Vec<PathBuf>) -> Vec<(PathBuf, Stamp)> {
    paths.sort();
    paths.dedup();
    let mut found: Vec<_> = paths.into_iter().filter_map(|path| stamp_of(&path).map(|stamp| (path, stamp))).collect();
    found.sort_by_key(|(_, stamp)| Reverse(stamp.modified));
    found
}

/// The only name that a part of a pattern matches, if it has no wildcard.
fn plain(part: &OsStr) -> Option<String> {
    let (mut chars, mut name) = (part.to_str()?.chars(), String::new());
    while let Some(c) = chars.next() {
        name.push(if c == '\\' { chars.next()? } else { Some(c).filter(|c| !SPECIAL.contains(c))? });
    }
    Some(name)
}

/// Opening a file makes an NFS client ask the server, which matters if a job on another host wrote it.
fn stamp_of(path: &Path) -> Option<Stamp> {
    let it = File::open(path).and_then(|file| file.metadata()).or_else(|_| path.metadata()).ok()?;
    let (modified, changed) = ((it.mtime(), it.mtime_nsec()), (it.ctime(), it.ctime_nsec()));
    Some(Stamp { inode: it.ino(), length: it.len(), modified, changed })
}
