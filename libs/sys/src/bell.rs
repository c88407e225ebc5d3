//! A named pipe that wakes a process of this machine, also from within a container. Across machines it does nothing, so
//! whoever waits must also look now and then.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use nix::fcntl::OFlag;
use nix::sys::stat::Mode;

pub struct Bell(File);

impl Bell {
    pub fn create(path: &Path) -> io::Result<Self> {
        nix::unistd::mkfifo(path, Mode::S_IRWXU)?;
        // A container's user may be anybody, and ringing does no harm.
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o622))?;
        OpenOptions::new().read(true).write(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path).map(Self)
    }

    /// It may return early.
    pub fn wait(&self, limit: Duration) {
        crate::signal::poll(&[self.0.as_fd()], limit);
        let _ = (&self.0).read(&mut [0; 4096]);
    }
}

/// `None` unless a process of this machine waits for the bell at `path`.
pub fn reach(path: &Path) -> Option<File> {
    OpenOptions::new().write(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path).ok()
}

pub fn ring(path: &Path) {
    let _ = reach(path).map(|mut bell| bell.write(b"\n"));
}
