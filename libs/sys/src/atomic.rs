//! The one way to make a file appear whole or not at all.
//!
//! The content is written under a hidden name of its own beside the target, flushed to the server, and then renamed or
//! linked into place. A crash at any step leaves at most that hidden file, which [`is_temp`] recognises.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

use crate::dir;
use crate::readers::Readers;
pub use crate::temp_name::{is_temp, temp_path};

/// Who may use a new file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Whoever may use its directory, whatever the umask: for everything under the root. If root makes it, it
    /// belongs to the directory's owner.
    Shared,
    /// As the umask says: for files in the user's own directories.
    Umask,
    /// Exactly these permission bits. It stays ours, so its owner says who wrote it.
    Mode(u32),
}

/// Creates a file that must not exist yet. It is visible at once, so this suits logs and not records.
pub fn create(path: &Path, access: Access) -> io::Result<File> {
    let first_mode = if access == Access::Umask { 0o666 } else { 0o600 };
    let (above, name) = dir::open_parent(path)?;
    let flags = OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
    let file = File::from(openat(&above, name, flags, Mode::from_bits_truncate(first_mode))?);
    match access {
        Access::Umask => {}
        Access::Mode(mode) => file.set_permissions(Permissions::from_mode(mode))?,
        Access::Shared => dir::share(&file, &above.metadata()?, false, dir::Owner::OfParent),
    }
    Ok(file)
}

/// A file that is being written out of sight.
#[must_use = "the file is discarded when this is dropped"]
pub struct Draft {
    file: File,
    temp: Temp,
}

/// Unlinks its path when dropped. It follows `Draft::file`, since NFS keeps an unlinked file that is still open.
struct Temp(PathBuf);

impl Drop for Temp {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

impl Draft {
    /// Starts a file in `dir`, which must be on the target's file system.
    pub fn new(dir: &Path, access: Access) -> io::Result<Self> {
        let temp = Temp(temp_path(dir));
        Ok(Self { file: create(&temp.0, access)?, temp })
    }

    pub fn file(&mut self) -> &mut File {
        &mut self.file
    }

    pub fn path(&self) -> &Path {
        &self.temp.0
    }

    /// Opens a private draft to those of `readers` who may use its directory.
    pub fn open_to(&self, readers: Readers) -> io::Result<()> {
        let above = fs::metadata(dir::parent(self.path()))?;
        match readers {
            Readers::All => dir::share(&self.file, &above, false, dir::Owner::OfParent),
            // We may not belong to that group, and some file systems have no modes.
            Readers::Group(gid) if above.mode() & 0o044 != 0 => drop(
                std::os::unix::fs::fchown(&self.file, None, Some(gid))
                    .and_then(|()| self.file.set_permissions(Permissions::from_mode(0o640))),
            ),
            _ => {}
        }
        Ok(())
    }

    fn flush_and_close(self) -> io::Result<(Temp, u64)> {
        self.file.sync_all()?;
        let inode = self.file.metadata()?.ino();
        Ok((self.temp, inode))
    }

    /// Puts the file at `target`, in place of whatever is there.
    pub fn replace(self, target: &Path) -> io::Result<()> {
        let (temp, _) = self.flush_and_close()?;
        rename(&temp.0, target)
    }

    /// Puts the file at `target` unless something is there, and says whether it did. Of many callers one wins.
    pub fn publish(self, target: &Path) -> io::Result<bool> {
        let (temp, inode) = self.flush_and_close()?;
        match fs::hard_link(&temp.0, target) {
            Ok(()) => Ok(true),
            Err(_) if is_inode(target, inode) => Ok(true),
            Err(why) if why.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            // Some mounts, such as a container's view of a laptop's disk, have no hard links. One machine uses them.
            Err(why) if matches!(why.kind(), io::ErrorKind::Unsupported | io::ErrorKind::PermissionDenied) => {
                dir::rename_new(&temp.0, target).map_err(|_| why)
            }
            Err(why) => Err(why),
        }
    }
}

/// As `fs::rename`, with an answer that is true on NFS too.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let inode = fs::symlink_metadata(from)?.ino();
    fs::rename(from, to).or_else(|why| if is_inode(to, inode) { Ok(()) } else { Err(why) })
}

/// A `rename` or `link` that NFS had to send again reports failure although it worked. The target tells.
fn is_inode(target: &Path, inode: u64) -> bool {
    dir::refresh(dir::parent(target));
    fs::symlink_metadata(target).is_ok_and(|found| found.ino() == inode)
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

fn draft_of(target: &Path, bytes: &[u8], access: Access) -> io::Result<Draft> {
    let mut draft = Draft::new(dir::parent(target), access)?;
    draft.write_all(bytes)?;
    Ok(draft)
}

/// Writes a whole file, in place of any that is there.
pub fn write(target: &Path, bytes: &[u8], access: Access) -> io::Result<()> {
    draft_of(target, bytes, access)?.replace(target)
}

/// Writes a whole file unless one is there, and says whether it did.
pub fn write_new(target: &Path, bytes: &[u8], access: Access) -> io::Result<bool> {
    draft_of(target, bytes, access)?.publish(target)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_writer_wins_and_no_draft_is_left() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("f");
        assert!(write_new(&path, b"first", Access::Shared).unwrap());
        assert!(!write_new(&path, b"second", Access::Shared).unwrap());
        assert_eq!(fs::read(&path).unwrap(), b"first");
        write(&path, b"third", Access::Shared).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"third");
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
    }

    #[test]
    fn shared_things_take_the_permissions_of_their_directory_without_the_sticky_bit() {
        let dir = tempfile::tempdir().unwrap();
        fs::set_permissions(dir.path(), Permissions::from_mode(0o3770)).unwrap();
        let deep = dir.path().join("a/b");
        dir::create_below(dir.path(), &deep).unwrap();
        write(&deep.join("f"), b"", Access::Shared).unwrap();
        let mode = |path: &Path| fs::metadata(path).unwrap().mode() & 0o7777;
        assert_eq!((mode(&deep), mode(&deep.join("f"))), (0o2770, 0o660));
    }

    #[test]
    fn a_missing_base_is_never_created() {
        let dir = tempfile::tempdir().unwrap();
        let base = dir.path().join("unmounted");
        assert!(dir::create_below(&base, &base.join("a/b")).is_err());
        assert!(!base.exists());
    }
}
