//! Directories that several users and machines share.

use std::ffi::OsString;
use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, RenameFlags, renameat2};

use crate::atomic;

/// The directory that holds `path`; `.` for a bare name.
pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether an error means "not there". NFS says ESTALE for what another machine has just removed.
pub fn is_absent(why: &io::Error) -> bool {
    matches!(why.kind(), io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle)
}

/// Whether following a symbolic link failed because it dangles or loops, and not because the storage did.
pub fn leads_nowhere(why: &io::Error) -> bool {
    matches!(why.raw_os_error().map(Errno::from_raw), Some(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP))
}

fn open_dir(dir: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(OFlag::O_DIRECTORY.bits()).open(dir)
}

/// Makes an NFS client ask the server about `dir`. Otherwise a cached "no such file" in it lasts up to a minute.
pub fn refresh(dir: &Path) {
    let _ = open_dir(dir);
}

/// Opens `path` as the server has it now; `None` if it is not there.
pub fn open_fresh(path: &Path) -> io::Result<Option<File>> {
    let attempt = || {
        // Any directory on the way may be the one whose absence is cached, so start from the last that is known.
        let unknown = path.ancestors().skip(1).take_while(|dir| !dir.as_os_str().is_empty() && open_dir(dir).is_err());
        unknown.collect::<Vec<_>>().into_iter().rev().for_each(refresh);
        if path.parent().is_some_and(|parent| parent.as_os_str().is_empty()) {
            refresh(Path::new("."));
        }
        File::open(path)
    };
    let opened = match attempt() {
        Err(why) if why.kind() == io::ErrorKind::StaleNetworkFileHandle => attempt(),
        other => other,
    };
    opened.map(Some).or_else(|why| if is_absent(&why) { Ok(None) } else { Err(why) })
}

/// Reads `path` as the server has it now; `None` if it is not there.
pub fn read_fresh(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let mut tries = 0;
    loop {
        let Some(mut file) = open_fresh(path)? else { return Ok(None) };
        let mut bytes = Vec::new();
        match io::Read::read_to_end(&mut file, &mut bytes) {
            Ok(_) => return Ok(Some(bytes)),
            // Another machine replaced the file while we read it.
            Err(why) if is_absent(&why) && tries < 5 => tries += 1,
            Err(why) => return Err(why),
        }
    }
}

/// The names in `dir`, sorted; none if it is not there.
pub fn list(dir: &Path) -> io::Result<Vec<OsString>> {
    let read = || fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>();
    let mut names = match read() {
        Err(why) if is_absent(&why) && open_fresh(dir)?.is_none() => Vec::new(),
        Err(why) if is_absent(&why) => read()?,
        other => other?,
    };
    names.sort();
    Ok(names)
}

/// Gives something new the group and the permissions of the directory that holds it. This is best effort: some file
/// systems have no modes, and we may not belong to the group.
pub(crate) fn share(new: &File, parent: &Metadata, is_dir: bool) {
    const SETGID: u32 = 0o2000;
    if parent.mode() & SETGID == 0 && parent.gid() != nix::unistd::getegid().as_raw() {
        let _ = std::os::unix::fs::fchown(new, None, Some(parent.gid()));
    }
    // Never the sticky bit: it would stop one user from clearing away what another left.
    let mode = if is_dir { parent.mode() & (SETGID | 0o077) | 0o700 } else { parent.mode() & 0o064 | 0o600 };
    let _ = new.set_permissions(Permissions::from_mode(mode));
}

/// Creates one directory with the group and permissions of its parent. It fails if the name is taken, and for an
/// instant the directory has the umask's permissions, so this suits names that nobody else knows yet.
pub fn create_unique(dir: &Path) -> io::Result<()> {
    fs::create_dir(dir)?;
    share(&open_dir(dir)?, &fs::metadata(parent(dir))?, true);
    Ok(())
}

/// Creates `dir` and the directories between `base` and it, each with its parent's group and permissions. One that
/// exists is success. `base` itself is never created: if it is missing, a mount has failed.
pub fn create_below(base: &Path, dir: &Path) -> io::Result<()> {
    let exists = || match open_dir(dir) {
        Err(why) if is_absent(&why) && dir != base && dir.starts_with(base) => Ok(false),
        other => other.map(|_| true),
    };
    if exists()? {
        return Ok(());
    }
    create_below(base, parent(dir))?;
    if exists()? {
        return Ok(());
    }
    let above = fs::metadata(parent(dir))?;
    if above.mode() & 0o022 == 0 {
        return create_unique(dir)
            .or_else(|why| if why.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(why) });
    }
    // Others write here, so the permissions are set out of sight: a crash must not leave a directory that shuts them out.
    let draft = atomic::temp_path(parent(dir));
    create_unique(&draft)?;
    let shown = rename_new(&draft, dir).or_else(|_| fs::rename(&draft, dir).map(|()| true));
    let _ = fs::remove_dir(&draft);
    refresh(parent(dir));
    shown.map(drop).or_else(|why| if exists()? { Ok(()) } else { Err(why) })
}

/// Renames unless `to` exists, and says whether it did. NFS cannot, and gives an error.
pub(crate) fn rename_new(from: &Path, to: &Path) -> io::Result<bool> {
    match renameat2(AT_FDCWD, from, AT_FDCWD, to, RenameFlags::RENAME_NOREPLACE) {
        Ok(()) => Ok(true),
        Err(Errno::EEXIST) => Ok(false),
        Err(why) => Err(why.into()),
    }
}

/// The bytes that we may still write on the file system of `path`.
pub fn free_bytes(path: &Path) -> io::Result<u64> {
    fs2::available_space(path)
}
