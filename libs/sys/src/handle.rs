//! An open directory. Paths below it keep their meaning if its mount goes away, so a lost mount reads as an error and
//! never as "that file is absent".

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{self, AT_FDCWD, FcntlArg, OFlag};
use nix::sys::stat::{self, Mode, UtimensatFlags};
use nix::sys::statfs::{NFS_SUPER_MAGIC, fstatfs};
use nix::sys::time::TimeSpec;
use nix::unistd::{self, UnlinkatFlags};

use crate::dir;

const DIRECTORY: OFlag = OFlag::O_DIRECTORY.union(OFlag::O_CLOEXEC);

/// A listed name as text. One that is not UTF-8 becomes a NUL, which no name holds, and a character for each byte.
fn as_text(name: &[u8]) -> String {
    str::from_utf8(name).map_or_else(|_| [0].iter().chain(name).copied().map(char::from).collect(), str::to_owned)
}

/// Undoes [`as_text`] for the end of a path.
fn as_bytes(path: &str) -> OsString {
    let (text, bytes) = path.split_once('\0').unwrap_or((path, ""));
    OsString::from_vec(text.bytes().chain(bytes.chars().map(|byte| byte as u8)).collect())
}

/// Every `name` is relative to the directory. What is created takes the directory's group and permissions, and
/// its owner if we are root.
pub struct Handle {
    dir: File,
    metadata: std::fs::Metadata,
    is_nfs: OnceLock<bool>,
}

impl Handle {
    pub fn open(path: &Path) -> io::Result<Self> {
        let dir = File::from(fcntl::openat(AT_FDCWD, path, DIRECTORY, Mode::empty())?);
        Ok(Self { metadata: dir.metadata()?, dir, is_nfs: OnceLock::new() })
    }

    /// Whether the directory, which was opened as `path`, is known to have been removed. NFS says ESTALE for that, but
    /// also for an export that has only gone away for a while.
    pub fn was_removed(&self, path: &Path) -> bool {
        for (up, place) in path.ancestors().enumerate() {
            match File::open(place).and_then(|found| found.metadata()) {
                Ok(found) => {
                    return found.dev() == self.metadata.dev() && (up > 0 || found.ino() != self.metadata.ino());
                }
                Err(why) if why.kind() == io::ErrorKind::NotFound => {}
                Err(_) => break,
            }
        }
        false
    }

    /// Never follows a link, nor waits for a writer if someone has left a pipe there.
    fn open_at(&self, name: &str, flags: OFlag) -> io::Result<File> {
        let flags = flags | OFlag::O_CLOEXEC | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
        Ok(fcntl::openat(&self.dir, name, flags, Mode::from_bits_truncate(self.metadata.mode() & 0o664))?.into())
    }

    /// An NFSv4 server may delegate a file to whoever opens it. If that client then crashes, nobody can remove the file
    /// until the server gives up on it, 90 s later. From v4.1, an open with `O_DIRECT` asks for no delegation.
    fn open_file(&self, name: &str, flags: OFlag) -> io::Result<File> {
        let is_nfs = || fstatfs(&self.dir).is_ok_and(|found| found.filesystem_type() == NFS_SUPER_MAGIC);
        if !*self.is_nfs.get_or_init(is_nfs) {
            return self.open_at(name, flags);
        }
        let file = match self.open_at(name, flags | OFlag::O_DIRECT) {
            // It is junk, such as a directory.
            Err(why) if why.kind() == io::ErrorKind::InvalidInput => self.open_at(name, flags)?,
            opened => opened?,
        };
        fcntl::fcntl(&file, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(file)
    }

    /// The names in a directory, `.` for this one. Opening it makes an NFS client ask the server whether it changed.
    pub fn list(&self, name: &str) -> io::Result<Vec<String>> {
        let mut listed = Dir::from_fd(self.open_at(name, DIRECTORY)?.into())?;
        let names = listed.iter().map(|entry| Ok(as_text(entry?.file_name().to_bytes())));
        names.filter(|name| !matches!(name.as_deref(), Ok("." | ".."))).collect()
    }

    /// At most `limit` bytes of a file. A link, or a socket, reads as no bytes.
    pub fn read(&self, name: &str, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(4096);
        match self.open_file(name, OFlag::O_RDONLY) {
            Err(why) if matches!(why.raw_os_error().map(Errno::from_raw), Some(Errno::ELOOP | Errno::ENXIO)) => {}
            opened => _ = opened?.take(limit).read_to_end(&mut bytes)?,
        }
        Ok(bytes)
    }

    /// For root in a user's directory: the first directory in `name`, opened without following a link, and the rest of
    /// the name. Otherwise that user could lead us elsewhere, and be given what we make there.
    fn step_down<'a>(&self, name: &'a str) -> io::Result<Option<(Self, &'a str)>> {
        let Some((first, rest)) = name.split_once('/').filter(|_| dir::is_root_in_users_dir(&self.metadata)) else {
            return Ok(None);
        };
        let dir = self.open_at(first, DIRECTORY)?;
        Ok(Some((Self { dir, metadata: self.metadata.clone(), is_nfs: self.is_nfs.clone() }, rest)))
    }

    /// Creates a file that must not exist, and flushes any content to the server.
    pub fn create(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        if let Some((below, rest)) = self.step_down(name)? {
            return below.create(rest, bytes);
        }
        if bytes.is_empty() && !dir::is_root_in_users_dir(&self.metadata) {
            // With no open and close, this is one call to the server in place of three.
            let mode = Mode::from_bits_truncate(self.metadata.mode() & 0o664);
            match stat::mknodat(&self.dir, name, stat::SFlag::S_IFREG, mode, 0) {
                Err(Errno::EPERM | Errno::ENOSYS | Errno::EOPNOTSUPP | Errno::EINVAL) => {}
                made => return Ok(made?),
            }
        }
        let mut file = self.open_file(name, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL)?;
        self.share(&file, false);
        file.write_all(bytes)?;
        if bytes.is_empty() { Ok(()) } else { file.sync_all() }
    }

    pub fn mkdir(&self, name: &str) -> io::Result<()> {
        if let Some((below, rest)) = self.step_down(name)? {
            return below.mkdir(rest);
        }
        stat::mkdirat(&self.dir, name, Mode::from_bits_truncate(self.metadata.mode() & 0o777 | 0o700))?;
        self.share(&self.open_at(name, DIRECTORY)?, true);
        Ok(())
    }

    /// Changes the permissions only if the umask, the group or the owner made that necessary: it is a call to the server.
    fn share(&self, new: &File, is_dir: bool) {
        let wanted = self.metadata.mode() & if is_dir { 0o777 } else { 0o444 };
        if dir::is_root_in_users_dir(&self.metadata)
            || !new.metadata().is_ok_and(|new| new.mode() & wanted == wanted && new.gid() == self.metadata.gid())
        {
            dir::share(new, &self.metadata, is_dir, dir::Owner::OfParent);
        }
    }

    /// `from` may end in any name that [`Handle::list`] gave.
    pub fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(fcntl::renameat(&self.dir, &*as_bytes(from), &self.dir, to)?)
    }

    pub fn unlink(&self, name: &str) -> io::Result<()> {
        Ok(unistd::unlinkat(&self.dir, name, UnlinkatFlags::NoRemoveDir)?)
    }

    pub fn rmdir(&self, name: &str) -> io::Result<()> {
        match unistd::unlinkat(&self.dir, name, UnlinkatFlags::RemoveDir) {
            // POSIX allows either.
            Err(Errno::EEXIST) => Err(Errno::ENOTEMPTY.into()),
            removed => Ok(removed?),
        }
    }

    /// Stamps a directory with the server's time, which also makes every client drop what it has cached of it.
    pub fn touch(&self, name: &str) -> io::Result<()> {
        let now = &TimeSpec::UTIME_NOW;
        Ok(stat::utimensat(&self.dir, name, now, now, UtimensatFlags::NoFollowSymlink)?)
    }

    /// When a file or directory last changed, by the server's clock, as time since 1970.
    pub fn stamp(&self, name: &str) -> io::Result<Duration> {
        let changed = self.open_at(name, OFlag::O_RDONLY)?.metadata()?.modified()?;
        Ok(changed.duration_since(std::time::UNIX_EPOCH).unwrap_or_default())
    }
}
