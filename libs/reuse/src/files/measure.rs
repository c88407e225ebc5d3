//! What a file holds, and whether it was touched between two looks.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sys::{dir, pool};

use common::digest;

/// As Linux has it.
const MOST_LINKS_IN_A_PATH: usize = 40;

/// Equal wherever and whenever the file holds the same. Symbolic links are followed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    File {
        sha256: String,
        is_executable: bool,
    },
    /// A link to a directory that the path has already passed, this many levels up.
    Loop(usize),
    /// Surely nothing, or a link that leads nowhere.
    Absent,
    /// Why we cannot tell: no permission, a failure of storage, not a regular file, or written while we read it.
    Unreadable(String),
}

impl Content {
    /// Its part in a key. What is unreadable has none, since it is equal to nothing.
    pub fn for_key(&self) -> Option<String> {
        match self {
            Self::File { sha256, is_executable: true } => Some(format!("{sha256}x")),
            Self::File { sha256, is_executable: false } => Some(sha256.clone()),
            Self::Loop(levels) => Some(format!("loop {levels}")),
            Self::Absent => Some("absent".to_owned()),
            Self::Unreadable(_) => None,
        }
    }
}

/// Differs after a file is written, replaced or moved, even if its content and date are put back. Only of use on one
/// machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// The latest inode change time of the file and of the links that lead to it, in nanoseconds since 1970 by the
    /// clock of its file system.
    pub changed_at: i64,
    pub inode: u64,
    pub size: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Measured {
    pub content: Content,
    /// Only of a [`Content::File`].
    pub stamp: Option<Stamp>,
}

/// Measures each distinct path once, on all cores. Relative paths start at `top`.
pub fn measure_all<P: AsRef<Path>>(top: &Path, paths: impl IntoIterator<Item = P>) -> BTreeMap<PathBuf, Measured> {
    let mut paths: Vec<P> = paths.into_iter().collect();
    paths.sort_unstable_by(|one, other| one.as_ref().as_os_str().cmp(other.as_ref().as_os_str()));
    paths.dedup_by(|one, other| one.as_ref().as_os_str() == other.as_ref().as_os_str());
    let paths: Vec<PathBuf> = paths.iter().map(|path| path.as_ref().to_owned()).collect();
    let measured = pool::map(&paths, pool::threads_for(&top.join(".")), |path| measure(top, path));
    paths.into_iter().zip(measured).collect()
}

pub fn measure(top: &Path, path: &Path) -> Measured {
    try_to_measure(top, path)
        .unwrap_or_else(|why| Measured { content: Content::Unreadable(why.to_string()), stamp: None })
}

fn try_to_measure(top: &Path, path: &Path) -> io::Result<Measured> {
    let whole = top.join(path);
    let Some(found) = dir::find(&whole)? else { return Ok(Measured { content: Content::Absent, stamp: None }) };
    if found.is_dir() {
        let is_the_same =
            |above: &Path| fs::metadata(above.join(".")).is_ok_and(|it| identity(&it) == identity(&found));
        let levels = whole.ancestors().skip(1).position(is_the_same).filter(|_| whole.is_symlink());
        let levels = levels.ok_or_else(|| io::Error::other("it is a directory"))?;
        return Ok(Measured { content: Content::Loop(levels), stamp: None });
    }
    if !found.is_file() {
        // To open a pipe would wait for ever.
        return Err(io::Error::other("it is not a regular file"));
    }
    let before = stamp_of(top, path, &found)?;
    let sha256 = digest::of_file(&whole)?;
    let after = fs::metadata(&whole)?;
    if (identity(&after), change_time(&after), after.len()) != (identity(&found), change_time(&found), found.len()) {
        return Err(io::Error::other("it changed while it was read"));
    }
    Ok(Measured { content: Content::File { sha256, is_executable: found.mode() & 0o100 != 0 }, stamp: Some(before) })
}

fn stamp_of(top: &Path, path: &Path, found: &Metadata) -> io::Result<Stamp> {
    let changed_at = change_time(found).max(latest_change_of_links(top, path, &mut 0)?);
    Ok(Stamp { changed_at, inode: found.ino(), size: found.len() })
}

fn latest_change_of_links(from: &Path, path: &Path, links: &mut usize) -> io::Result<i64> {
    let (mut directory, mut latest) = (from.to_owned(), i64::MIN);
    for component in path.components() {
        let next = directory.join(component);
        let found = fs::symlink_metadata(&next)?;
        if found.is_symlink() {
            *links += 1;
            if *links > MOST_LINKS_IN_A_PATH {
                return Err(io::Error::other("too many symbolic links lead to it"));
            }
            let of_target = latest_change_of_links(&directory, &fs::read_link(&next)?, links)?;
            latest = latest.max(change_time(&found)).max(of_target);
        }
        directory = next;
    }
    Ok(latest)
}

/// Of the inode, in nanoseconds since 1970.
pub fn change_time(found: &Metadata) -> i64 {
    found.ctime().saturating_mul(1_000_000_000).saturating_add(found.ctime_nsec())
}

pub(super) fn identity(found: &Metadata) -> (u64, u64) {
    (found.dev(), found.ino())
}
