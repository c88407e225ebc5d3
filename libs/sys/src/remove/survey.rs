//! What removing a tree would free, and whether it can go whole.

use std::collections::HashMap;
use std::ffi::CString;
use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use nix::fcntl::AT_FDCWD;
use nix::libc;

use crate::{dir, host, pool};

/// Below a longer path than this, directories are reached through a descriptor, since a path's length has a limit.
const LONGEST_PATH: usize = 2048;

#[derive(Debug)]
pub struct Survey {
    /// The length of the files that we saw, without those that have a hard link elsewhere.
    pub bytes: u64,
    /// When anything that we saw was last modified.
    pub modified: SystemTime,
    pub inside: Inside,
}

/// What bears on removing a tree. There is a list of locks only if no part was hidden from us.
#[derive(Debug)]
#[must_use]
pub enum Inside {
    Seen {
        /// The locks whose state lies in it: `x` for a directory `x.lease`.
        locks: Vec<PathBuf>,
        /// Whether we have yet to see a directory of our own whose mode shuts us out: see [`open_up_and_survey`].
        has_closed_dir: bool,
    },
    /// Another file system is mounted here.
    Mount(PathBuf),
    /// This directory could not be read, so anything may be in it.
    Unknown(PathBuf, io::Error),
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

/// A directory that is still to be read.
struct Place {
    path: PathBuf,
    found: Metadata,
    /// Leads to it, through `anchor` if there is one.
    route: PathBuf,
    anchor: Option<Arc<File>>,
}

impl Place {
    fn open(&self) -> io::Result<File> {
        OpenOptions::new()
            .read(true)
            .custom_flags(libc::O_PATH | libc::O_DIRECTORY | libc::O_NOFOLLOW)
            .open(&self.route)
    }

    fn is_ours_and_closed(&self) -> bool {
        self.found.mode() & 0o500 != 0o500 && self.found.uid() == host::uid()
    }

    fn open_up(&self) -> io::Result<()> {
        let file = self.open()?;
        fs::set_permissions(dir::path_of(&file), Permissions::from_mode(file.metadata()?.mode() & 0o7777 | 0o500))
    }

    /// Tells `seen` of all that is in it, and gives the directories.
    fn read(&self, seen: impl Fn(&Metadata)) -> io::Result<Vec<Self>> {
        let (route, anchor) = match self.route.as_os_str().len() > LONGEST_PATH {
            true => self.open().map(|file| (dir::path_of(&file), Some(Arc::new(file))))?,
            false => (self.route.clone(), self.anchor.clone()),
        };
        let mut below = Vec::new();
        for entry in fs::read_dir(route)? {
            let entry = entry?;
            let found = match entry.metadata() {
                Err(why) if dir::is_absent(&why) => continue,
                found => found?,
            };
            seen(&found);
            if found.is_dir() {
                let path = self.path.join(entry.file_name());
                below.push(Self { path, found, route: entry.path(), anchor: anchor.clone() });
            }
        }
        Ok(below)
    }
}

/// Looks through `path` and changes nothing. What vanishes meanwhile is not counted.
pub fn survey(path: &Path) -> io::Result<Survey> {
    walk(path, false)
}

/// As [`survey`], for a tree that is about to go: we first give ourselves leave to read the directories that we own.
pub fn open_up_and_survey(path: &Path) -> io::Result<Survey> {
    walk(path, true)
}

fn walk(path: &Path, may_open_up: bool) -> io::Result<Survey> {
    let (top, device) = (fs::symlink_metadata(path)?, fs::metadata(dir::parent(path))?.dev());
    let inside = Inside::Seen { locks: Vec::new(), has_closed_dir: false };
    let mut tally = Tally { survey: Survey { bytes: 0, modified: UNIX_EPOCH, inside }, links: HashMap::new() };
    tally.add(&top);
    if !top.is_dir() {
        return Ok(tally.survey);
    }
    let tally = Mutex::new(tally);
    let lock = || tally.lock().unwrap_or_else(PoisonError::into_inner);
    let top = Place { path: path.to_owned(), found: top, route: path.to_owned(), anchor: None };
    pool::drain(vec![top], pool::threads_for(path), |place| {
        if place.found.dev() != device || is_mount_root(AT_FDCWD, &place.route) {
            lock().survey.inside = Inside::Mount(place.path);
            return Vec::new();
        }
        if place.path.extension().is_some_and(|end| end == "lease")
            && let Inside::Seen { locks, .. } = &mut lock().survey.inside
        {
            locks.push(place.path.with_extension(""));
        }
        let opened = if may_open_up && place.is_ours_and_closed() { place.open_up() } else { Ok(()) };
        opened.and_then(|()| place.read(|found| lock().add(found))).unwrap_or_else(|why| {
            let can_be_opened =
                !may_open_up && why.kind() == io::ErrorKind::PermissionDenied && place.is_ours_and_closed();
            let is_gone = dir::is_absent(&why) && matches!(dir::find(&place.route), Ok(None));
            match &mut lock().survey.inside {
                Inside::Seen { has_closed_dir, .. } if can_be_opened => *has_closed_dir = true,
                inside @ Inside::Seen { .. } if !is_gone => *inside = Inside::Unknown(place.path, why),
                _ => {}
            }
            Vec::new()
        })
    });
    Ok(tally.into_inner().unwrap_or_else(PoisonError::into_inner).survey)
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
