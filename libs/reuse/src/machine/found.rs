//! What is at a path, without following a link at its end.

use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::input::{ABSENT, DIRECTORY, FILE};
use crate::trace::Presence;

/// Above a tick of the kernel's clock, and of a file system that keeps only whole seconds.
const FINE_TICK: Duration = Duration::from_millis(50);
const COARSE_TICK: Duration = Duration::from_millis(2100);
const PERMISSIONS: u32 = 0o777;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Found {
    Absent,
    /// We may not look.
    Denied,
    Directory,
    Link(PathBuf),
    File(Version),
    /// A device, a pipe or a socket.
    Special,
    /// The storage has failed, so it is equal to nothing.
    Unknown,
}

/// Differs after a file is written, replaced or moved, even if its content and date are put back. All clients of a file
/// system see the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    inode: u64,
    pub size: u64,
    /// As [`mode_of`].
    pub mode: u32,
    /// Seconds and nanoseconds since 1970.
    pub modified: (i64, i64),
    /// The same of its inode, which nobody can set.
    pub changed: (i64, i64),
}

impl Version {
    pub fn of(found: &Metadata) -> Self {
        let (modified, changed) = ((found.mtime(), found.mtime_nsec()), (found.ctime(), found.ctime_nsec()));
        Self { inode: found.ino(), size: found.len(), mode: found.mode() & PERMISSIONS, modified, changed }
    }

    /// Whether a write might yet fall into the tick of its last change, and so leave this as it is.
    pub fn is_young(&self) -> bool {
        let (seconds, nanoseconds) = self.changed;
        let tick = if nanoseconds == 0 { COARSE_TICK } else { FINE_TICK };
        sys::clock::wall() < Duration::new(seconds.max(0) as u64, nanoseconds as u32) + tick
    }
}

/// The permissions of what is at `path`, unless that is a link.
pub fn mode_of(path: &Path) -> Option<u32> {
    fs::symlink_metadata(path).ok().filter(|it| !it.is_symlink()).map(|it| it.mode() & PERMISSIONS)
}

impl Found {
    pub fn at(path: &Path) -> Self {
        match fs::symlink_metadata(path) {
            Ok(found) if found.is_file() => Self::File(Version::of(&found)),
            Ok(found) if found.is_dir() => Self::Directory,
            Ok(found) if found.is_symlink() => fs::read_link(path).map_or(Self::Unknown, Self::Link),
            Ok(_) => Self::Special,
            Err(why) if sys::dir::leads_nowhere(&why) || why.kind() == ErrorKind::InvalidFilename => Self::Absent,
            Err(why) if why.kind() == ErrorKind::PermissionDenied => Self::Denied,
            Err(_) => Self::Unknown,
        }
    }

    /// By which a product is known again.
    pub fn stamp(&self) -> Option<u64> {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        (!matches!(self, Self::Absent | Self::Directory)).then(|| hasher.finish())
    }

    pub fn presence(&self) -> Presence {
        let unstamped = if *self == Self::Directory { Presence::Directory } else { Presence::Absent };
        self.stamp().map_or(unstamped, Presence::Other)
    }

    /// As a state of [`crate::input::Kind::Type`], but with a link's target as it is on this machine.
    pub fn state(&self) -> Option<String> {
        Some(match self {
            Self::Absent => ABSENT.to_owned(),
            Self::Denied => "denied".to_owned(),
            Self::Directory => DIRECTORY.to_owned(),
            Self::Link(target) => format!("a link to {}", target.to_str()?),
            Self::File(_) => FILE.to_owned(),
            Self::Special => "special".to_owned(),
            Self::Unknown => return None,
        })
    }
}
