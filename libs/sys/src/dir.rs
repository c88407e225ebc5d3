//! Directories that several users and machines share.

use std::ffi::{CStr, OsStr, OsString};
use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, RenameFlags, openat, renameat2};
use nix::libc;
use nix::sys::stat::{Mode, UtimensatFlags, mkdirat, utimensat};
use nix::sys::time::TimeSpec;

use crate::temp_name::temp_path;

const SETGID: u32 = 0o2000;
const STICKY: u32 = 0o1000;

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

/// What `path` leads to; `None` only if there is surely nothing. Use this in place of `Path::exists` and `Path::is_dir`
/// wherever "no" lets something be removed, replaced or skipped: those also say no for what we may not see.
pub fn find(path: &Path) -> io::Result<Option<Metadata>> {
    fs::metadata(path).map(Some).or_else(|why| if is_absent(&why) || leads_nowhere(&why) { Ok(None) } else { Err(why) })
}

/// Whether [`find`] finds a directory.
pub fn is_dir(path: &Path) -> io::Result<bool> {
    Ok(find(path)?.is_some_and(|found| found.is_dir()))
}

/// The directory that holds `path`, and the name in it. What is made through the two takes after the directory that
/// it is really in, even if the path is changed meanwhile.
pub(crate) fn open_parent(path: &Path) -> io::Result<(File, &OsStr)> {
    let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
    let above = openat(AT_FDCWD, parent(path), flags, Mode::empty())?;
    Ok((above.into(), path.file_name().ok_or(Errno::EEXIST)?))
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

/// Whether we are root and `dir` is another user's. What we make there must become that user's, or would shut them out.
pub(crate) fn is_root_in_users_dir(dir: &Metadata) -> bool {
    dir.uid() != 0 && nix::unistd::geteuid().is_root()
}

/// Whose a new thing is, if root makes it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Owner {
    OfParent,
    Maker,
}

/// Gives something new the group and the permissions of the directory that holds it, and its owner if we are root.
/// This is best effort: some file systems have no modes, we may not belong to the group, and NFS may squash root.
pub(crate) fn share(new: &File, parent: &Metadata, is_dir: bool, owner: Owner) {
    let is_root = is_root_in_users_dir(parent);
    // No call both makes and opens a directory, and the parent's owner can rename another to its name in between.
    if is_root && is_dir && !is_empty(new) {
        return;
    }
    if parent.mode() & SETGID == 0 && parent.gid() != nix::unistd::getegid().as_raw() {
        let _ = std::os::unix::fs::fchown(new, None, Some(parent.gid()));
    }
    // Never the sticky bit: it would stop one user from clearing away what another left.
    let mode = if is_dir { parent.mode() & (SETGID | 0o077) | 0o700 } else { parent.mode() & 0o064 | 0o600 };
    let _ = new.set_permissions(Permissions::from_mode(mode));
    if is_root && owner == Owner::OfParent {
        let _ = std::os::unix::fs::fchown(new, Some(parent.uid()), None);
    }
}

fn is_empty(dir: &File) -> bool {
    Dir::openat(dir, ".", OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty()).is_ok_and(|mut listed| {
        listed.iter().all(|entry| entry.is_ok_and(|entry| matches!(entry.file_name().to_bytes(), b"." | b"..")))
    })
}

/// The permissions that those who may write in a directory of this mode need on everything below it.
fn rights_of_writers(mode: u32) -> u32 {
    [(0o020, 0o070), (0o002, 0o007)].iter().filter(|(write, _)| mode & write != 0).map(|(_, all)| all).sum()
}

/// Makes what other programs create in `dir` open to those who may write there, whatever the umask, so that it can be
/// removed even if nobody lives to call [`share_tree`]. This takes a default ACL, which NFSv4 and some others lack.
pub fn share_future_content(dir: &Path) {
    const DEFAULT_ACL: &CStr = c"system.posix_acl_default";
    let Ok((file, mode)) = open_dir(dir).and_then(|file| file.metadata().map(|it| (file, it.mode()))) else { return };
    if rights_of_writers(mode) == 0 {
        return;
    }
    if mode & SETGID == 0 {
        let _ = file.set_permissions(Permissions::from_mode(mode | SETGID));
    }
    // The kernel's format: a version, then a tag, the permissions and an unused id for the owner, the group and others.
    let entries = [(0x01_u16, mode >> 6), (0x04, mode >> 3), (0x20, mode)];
    let entries = entries.map(|(tag, bits)| [tag, (bits & 7) as u16, u16::MAX, u16::MAX].map(u16::to_le_bytes));
    let acl = [&2_u32.to_le_bytes(), entries.as_flattened().as_flattened()].concat();
    // SAFETY: the name is a C string, a size of 0 asks only for the length, and `acl` is as long as we say.
    unsafe {
        // One that the site has set stays.
        if libc::fgetxattr(file.as_raw_fd(), DEFAULT_ACL.as_ptr(), std::ptr::null_mut(), 0) <= 0 {
            libc::fsetxattr(file.as_raw_fd(), DEFAULT_ACL.as_ptr(), acl.as_ptr().cast(), acl.len(), 0);
        }
    }
}

/// Lets those who may write in `dir` read and remove what other programs have left below it. This is best effort. It
/// follows no link, enters no other file system, and leaves alone a file that has another name elsewhere.
///
/// The directories that root's programs made go to the owner of `dir`. Files never do, since that owner could have moved
/// one of root's there. The paths `left_alone`, relative to `dir`, keep their modes.
pub fn share_tree(dir: &Path, left_alone: &[&Path]) {
    let Ok((file, top)) = open_dir(dir).and_then(|file| file.metadata().map(|top| (file, top))) else { return };
    let is_no_link = || fs::symlink_metadata(dir).is_ok_and(|it| (it.dev(), it.ino()) == (top.dev(), top.ino()));
    let new_owner = (is_root_in_users_dir(&top) && is_no_link()).then_some(top.uid());
    if rights_of_writers(top.mode()) != 0 || new_owner.is_some() {
        share_below(&path_of(&file), &top, new_owner, 0, left_alone);
    }
}

/// A short path that leads to an open file, whatever becomes of its name.
pub(crate) fn path_of(file: &File) -> PathBuf {
    PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

fn share_below(dir: &Path, top: &Metadata, new_owner: Option<u32>, depth: usize, left_alone: &[&Path]) {
    const DEEPEST: usize = 200;
    let rights = rights_of_writers(top.mode());
    for name in list(dir).unwrap_or_default().into_iter().filter(|name| !left_alone.contains(&Path::new(name))) {
        // Every change goes through the descriptor, so a link that is swapped in meanwhile leads nowhere.
        let flags = (OFlag::O_PATH | OFlag::O_NOFOLLOW).bits();
        let Ok(file) = OpenOptions::new().read(true).custom_flags(flags).open(dir.join(&name)) else { continue };
        let (found, wanted) = match file.metadata() {
            Ok(found) if found.dev() != top.dev() => continue,
            Ok(found) if found.is_dir() => (found, 0o700 | rights),
            Ok(found) if found.is_file() && found.nlink() == 1 && rights != 0 => (found, rights & 0o044),
            _ => continue,
        };
        let handle = path_of(&file);
        if found.gid() != top.gid() {
            let _ = std::os::unix::fs::chown(&handle, None, Some(top.gid()));
        }
        if found.mode() & (wanted | STICKY) != wanted {
            let _ = fs::set_permissions(&handle, Permissions::from_mode(found.mode() & 0o777 | wanted));
        }
        if found.is_dir() && found.uid() == 0 && new_owner.is_some() {
            let _ = std::os::unix::fs::chown(&handle, new_owner, None);
        }
        if found.is_dir() && depth < DEEPEST {
            let left_alone: Vec<_> = left_alone.iter().filter_map(|path| path.strip_prefix(&name).ok()).collect();
            share_below(&handle, top, new_owner, depth + 1, &left_alone);
        }
    }
}

/// Creates one directory with the group and permissions of its parent. It fails if the name is taken, and for an
/// instant the directory has the umask's permissions, so this suits names that nobody else knows yet.
pub fn create_unique(dir: &Path) -> io::Result<()> {
    create_one(dir, Owner::OfParent)
}

fn create_one(dir: &Path, owner: Owner) -> io::Result<()> {
    let (above, name) = open_parent(dir)?;
    mkdirat(&above, name, Mode::from_bits_truncate(0o777))?;
    let new = openat(&above, name, OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC, Mode::empty())?;
    share(&new.into(), &above.metadata()?, true, owner);
    Ok(())
}

/// As `fs::create_dir_all`, but what root makes in a user's directory is that user's.
pub fn create_all(dir: &Path) -> io::Result<()> {
    let dir = std::path::absolute(if dir.as_os_str().is_empty() { Path::new(".") } else { dir })?;
    match dir.ancestors().find_map(|above| Some((above, fs::metadata(above).ok()?))) {
        Some((base, found)) if is_root_in_users_dir(&found) => create_below(base, &dir),
        _ => fs::create_dir_all(&dir),
    }
}

/// Creates `dir` and the directories between `base` and it, each with its parent's group and permissions. One that
/// exists is success. `base` itself is never created: if it is missing, a mount has failed.
pub fn create_below(base: &Path, dir: &Path) -> io::Result<()> {
    create_owned_below(base, dir, Owner::OfParent)
}

/// As [`create_below`], but `dir` itself stays ours even if we are root: for tools that trust only their own user.
pub fn create_own_below(base: &Path, dir: &Path) -> io::Result<()> {
    create_owned_below(base, dir, Owner::Maker)
}

fn create_owned_below(base: &Path, dir: &Path, owner: Owner) -> io::Result<()> {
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
    if above.mode() & 0o022 == 0 && !is_root_in_users_dir(&above) {
        return create_one(dir, owner)
            .or_else(|why| if why.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(why) });
    }
    // Others write here, so the permissions are set out of sight: a crash must not leave a directory that shuts them out.
    let draft = temp_path(parent(dir));
    create_one(&draft, owner)?;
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

/// Sets when a symbolic link itself was last modified.
pub fn set_link_modified(link: &Path, time: SystemTime) -> io::Result<()> {
    let time = time.duration_since(UNIX_EPOCH).map_or_else(|before| -TimeSpec::from(before.duration()), TimeSpec::from);
    Ok(utimensat(AT_FDCWD, link, &TimeSpec::UTIME_OMIT, &time, UtimensatFlags::NoFollowSymlink)?)
}

/// The bytes that we may still write on the file system of `path`.
pub fn free_bytes(path: &Path) -> io::Result<u64> {
    fs2::available_space(path)
}
