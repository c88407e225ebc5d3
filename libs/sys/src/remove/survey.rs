//! What removing a tree would free, and whether it can go whole.

use std::collections::HashMap;
use std::ffi::CString;
use std::fs::{self, Metadata};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use nix::fcntl::AT_FDCWD;
use nix::libc;

use crate::{dir, pool};

#[derive(Clone, Debug)]
pub struct Survey {
    /// The length of its files, without those that have a hard link elsewhere.
    pub bytes: u64,
    /// When anything in it was last modified.
    pub modified: SystemTime,
    /// A place in it where another file system is mounted.
    pub mount: Option<PathBuf>,
    /// The locks whose state lies in it: `x` for a directory `x.lease`.
    pub locks: Vec<PathBuf>,
}

struct Tally {
    survey: Survey,
    /// How many names we have seen of each file that has several.
    links: HashMap<u64, u64>,
}

impl Tally {
    fn add(&mut self, found: &Metadata) {
        self.survey.modified = self.survey.modified.max(found.modified().unwrap_or(UNIX_EPOCH));
        let is_last_name = found.is_file()
            && (found.nlink() <= 1
                || *self.links.entry(found.ino()).and_modify(|seen| *seen += 1).or_insert(1) == found.nlink());
        self.survey.bytes = self.survey.bytes.saturating_add(if is_last_name { found.len() } else { 0 });
    }
}

/// Looks through `path` and changes nothing. What vanishes or cannot be read meanwhile is not counted.
pub fn survey(path: &Path) -> io::Result<Survey> {
    let (top, device) = (fs::symlink_metadata(path)?, fs::metadata(dir::parent(path))?.dev());
    let mut tally = Tally {
        survey: Survey { bytes: 0, modified: UNIX_EPOCH, mount: None, locks: Vec::new() },
        links: HashMap::new(),
    };
    tally.add(&top);
    if !top.is_dir() {
        return Ok(tally.survey);
    }
    let tally = Mutex::new(tally);
    let lock = || tally.lock().unwrap_or_else(PoisonError::into_inner);
    pool::drain(vec![(path.to_owned(), top.dev())], pool::threads_for(path), |(dir, dir_device)| {
        if dir_device != device || is_mount_root(AT_FDCWD, &dir) {
            lock().survey.mount = Some(dir);
            return Vec::new();
        }
        if dir.extension().is_some_and(|end| end == "lease") {
            lock().survey.locks.push(dir.with_extension(""));
        }
        let mut below = Vec::new();
        for entry in fs::read_dir(&dir).into_iter().flatten().map_while(Result::ok) {
            let Ok(found) = entry.metadata() else { continue };
            lock().add(&found);
            below.extend(found.is_dir().then(|| (entry.path(), found.dev())));
        }
        below
    });
    Ok(lock().survey.clone())
}

/// Whether `path` is a directory itself, not a link to one, and on the same mount as the directory that holds it.
pub fn is_own_dir(path: &Path) -> io::Result<bool> {
    let found = fs::symlink_metadata(path)?;
    Ok(found.is_dir() && found.dev() == fs::metadata(dir::parent(path))?.dev() && !is_mount_root(AT_FDCWD, path))
}

/// A bind mount has the device number of its source, so only the kernel can tell, and only from Linux 5.8.
pub(super) fn is_mount_root(base: BorrowedFd, path: &Path) -> bool {
    const DONT_SYNC: libc::c_int = 0x4000;
    const MOUNT_ROOT: u64 = 0x2000;
    let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return false };
    let flags = libc::AT_EMPTY_PATH | libc::AT_SYMLINK_NOFOLLOW | libc::AT_NO_AUTOMOUNT | DONT_SYNC;
    // `struct statx`, whose second word is `stx_attributes`. Not every C library declares it.
    let mut answer = [0u64; 32];
    // SAFETY: `path` ends in NUL, and the kernel writes at most the 256 bytes of `answer`.
    let status =
        unsafe { libc::syscall(libc::SYS_statx, base.as_raw_fd(), path.as_ptr(), flags, 0, answer.as_mut_ptr()) };
    status == 0 && answer[1] & MOUNT_ROOT != 0
}
