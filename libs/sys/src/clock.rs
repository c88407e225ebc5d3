//! Three clocks. Only [`monotonic`] and [`server_now`] may decide anything; [`wall`] is for people to read.

use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use nix::time::{ClockId, clock_gettime};

use crate::atomic::{Access, Draft};

/// Time since this machine started, including any time that it was suspended.
pub fn monotonic() -> Duration {
    clock_gettime(ClockId::CLOCK_BOOTTIME).expect("Linux has had CLOCK_BOOTTIME since 2.6.39").into()
}

/// This machine's idea of the time since 1970.
pub fn wall() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// Stamps `path` with the time of the server that stores it.
pub fn touch(path: &Path) -> io::Result<()> {
    Ok(utimensat(AT_FDCWD, path, &TimeSpec::UTIME_NOW, &TimeSpec::UTIME_NOW, UtimensatFlags::FollowSymlink)?)
}

/// The time on the server that stores `dir`, read from an empty file made there.
pub fn server_now(dir: &Path) -> io::Result<SystemTime> {
    Draft::new(dir, Access::Umask)?.file().metadata()?.modified()
}
