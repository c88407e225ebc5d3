//! The one way to delete a tree.
//!
//! Every step goes through an open directory, so a symbolic link is never followed, even one that is swapped in
//! meanwhile. On NFS each unlink is a round trip, so several threads work at once.

mod survey;

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use nix::dir::{Dir, Type};
use nix::errno::Errno;
use nix::fcntl::{OFlag, open, openat, renameat};
use nix::sys::stat::{Mode, fstat};
use nix::unistd::{UnlinkatFlags, unlinkat};

use crate::{atomic, dir, pool};
pub use survey::{Inside, Survey, is_own_dir, open_up_and_survey, survey};

/// A thread holds a descriptor for each level above it. Deeper directories are moved to the top instead.
const DEEPEST: usize = 32;
const FILES_IN_A_TASK: usize = 256;
/// A listing can be stale, and another machine can add to a directory after it.
const PASSES: usize = 3;

/// Removes a file, a symbolic link or a whole directory, read-only parts included. One that is not there is success.
///
/// It never follows a link or enters another file system. It goes on past an error and gives the first, which names
/// the part that stays. The kind is `ResourceBusy` if only `.nfsXXXX` files stay: this machine has them open.
pub fn tree(path: &Path) -> io::Result<()> {
    trees(&[path], &|_| {}).remove(0)
}

/// As [`tree`] for each of `paths`, all at once. `removed` is told of each batch of files that goes.
pub fn trees(paths: &[&Path], removed: &(dyn Fn(u64) + Sync)) -> Vec<io::Result<()>> {
    let mut outcomes: Vec<Option<io::Result<()>>> = paths.iter().map(|_| None).collect();
    let mut tries = vec![0; paths.len()];
    loop {
        let left: Vec<usize> = (0..paths.len()).filter(|&at| outcomes[at].is_none()).collect();
        let Some(&first) = left.first() else { return outcomes.into_iter().flatten().collect() };
        let pass = |&at: &usize| Pass { path: paths[at], removed, failure: Mutex::new(None), moved: false.into() };
        let passes: Vec<Pass> = left.iter().map(pass).collect();
        pool::drain(passes.iter().map(Task::Start).collect(), pool::threads_for(paths[first]), |task| match task {
            Task::Start(pass) => start(pass),
            Task::Enter(parent, name) => enter(parent, name),
            Task::Unlink(parent, names) => unlink(&parent, names),
        });
        for (at, pass) in left.into_iter().zip(passes) {
            tries[at] += usize::from(!pass.moved.load(Relaxed));
            outcomes[at] = match pass.failure.into_inner().unwrap_or_else(PoisonError::into_inner) {
                None => Some(Ok(())),
                Some((_, Errno::ENOTEMPTY)) if tries[at] < PASSES => None,
                Some((part, why)) => Some(Err(describe(&part, why))),
            };
        }
    }
}

fn describe(part: &Path, why: Errno) -> io::Error {
    match why {
        Errno::EXDEV => io::Error::new(ErrorKind::CrossesDevices, format!("{part:?} is on another file system")),
        Errno::EBUSY => io::Error::new(ErrorKind::ResourceBusy, format!("{part:?} is still open on this machine")),
        _ => io::Error::new(io::Error::from(why).kind(), format!("{part:?}: {}", io::Error::from(why))),
    }
}

/// One walk over the tree.
struct Pass<'a> {
    path: &'a Path,
    removed: &'a (dyn Fn(u64) + Sync),
    failure: Mutex<Option<(PathBuf, Errno)>>,
    /// Whether a deep directory was moved to the top, for the next pass.
    moved: AtomicBool,
}

/// A directory that is being emptied. Its tasks share it, and the last to end removes it.
struct Opened<'a> {
    pass: &'a Pass<'a>,
    file: File,
    device: u64,
    /// `None` for the directory above the tree, which stays.
    place: Option<(Arc<Opened<'a>>, OsString)>,
    depth: usize,
}

enum Task<'a> {
    Start(&'a Pass<'a>),
    Enter(Arc<Opened<'a>>, OsString),
    Unlink(Arc<Opened<'a>>, Vec<OsString>),
}

impl Opened<'_> {
    fn path(&self) -> PathBuf {
        self.place.as_ref().map_or_else(PathBuf::new, |(parent, name)| parent.path().join(name))
    }

    fn top(&self) -> &Self {
        self.place.as_ref().filter(|_| self.depth > 1).map_or(self, |(parent, _)| parent.top())
    }

    /// Keeps the most telling failure: a directory is not empty because of some other one.
    fn check(&self, name: &OsStr, outcome: nix::Result<()>) {
        let weight = |why| [Errno::ENOTEMPTY, Errno::EBUSY].iter().position(|&light| light == why).unwrap_or(2);
        let why = match outcome {
            Ok(()) | Err(Errno::ENOENT | Errno::ESTALE) => return,
            Err(Errno::EEXIST) => Errno::ENOTEMPTY,
            Err(Errno::EBUSY) if !name.as_bytes().starts_with(b".nfs") => Errno::EXDEV,
            Err(why) => why,
        };
        let mut failure = self.pass.failure.lock().unwrap_or_else(PoisonError::into_inner);
        if failure.as_ref().is_none_or(|&(_, known)| weight(known) < weight(why)) {
            *failure = Some((self.path().join(name), why));
        }
    }

    /// Opens a directory in this one, and makes sure that we may empty it.
    fn open(&self, name: &OsStr) -> nix::Result<File> {
        let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let file = File::from(openat(&self.file, name, flags, Mode::empty())?);
        let found = fstat(&file)?;
        if found.st_dev != self.device || survey::is_mount_root(file.as_fd(), Path::new("")) {
            return Err(Errno::EXDEV);
        }
        if found.st_mode & 0o700 != 0o700 {
            // A directory that cannot be read has no descriptor that `fchmod` takes.
            let _ = fs::set_permissions(dir::path_of(&file), Permissions::from_mode(found.st_mode & 0o7777 | 0o700));
        }
        Ok(file)
    }
}

impl Drop for Opened<'_> {
    fn drop(&mut self) {
        if let Some((parent, name)) = &self.place {
            parent.check(name, unlinkat(&parent.file, &**name, UnlinkatFlags::RemoveDir));
        }
    }
}

fn start<'a>(pass: &'a Pass<'a>) -> Vec<Task<'a>> {
    let open_above = || {
        let name = pass.path.file_name().ok_or(Errno::EINVAL)?;
        let file = File::from(open(
            dir::parent(pass.path),
            OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC,
            Mode::empty(),
        )?);
        Ok((Opened { pass, device: fstat(&file)?.st_dev, file, place: None, depth: 0 }, name))
    };
    match open_above() {
        Ok((above, name)) => return enter(Arc::new(above), name.to_owned()),
        Err(Errno::ENOENT | Errno::ESTALE) => {}
        Err(why) => *pass.failure.lock().unwrap_or_else(PoisonError::into_inner) = Some((pass.path.to_owned(), why)),
    }
    Vec::new()
}

fn enter(parent: Arc<Opened<'_>>, name: OsString) -> Vec<Task<'_>> {
    let outcome = match parent.open(&name) {
        Err(Errno::ENOTDIR | Errno::ELOOP) => unlinkat(&parent.file, &*name, UnlinkatFlags::NoRemoveDir),
        Err(why) => Err(why),
        Ok(_) if parent.depth >= DEEPEST => {
            renameat(&parent.file, &*name, &parent.top().file, &atomic::temp_path(Path::new("")))
                .map(|()| parent.pass.moved.store(true, Relaxed))
        }
        Ok(file) => {
            let (pass, depth) = (parent.pass, parent.depth + 1);
            let opened = Arc::new(Opened {
                pass,
                file,
                device: parent.device,
                place: Some((parent.clone(), name.clone())),
                depth,
            });
            match list(&opened) {
                Ok(tasks) => return tasks,
                Err(why) => Err(why),
            }
        }
    };
    parent.check(&name, outcome);
    Vec::new()
}

fn list<'a>(opened: &Arc<Opened<'a>>) -> nix::Result<Vec<Task<'a>>> {
    let (mut tasks, mut files) = (Vec::new(), Vec::new());
    for entry in Dir::openat(&opened.file, ".", OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty())?.iter() {
        let entry = entry?;
        match (OsStr::from_bytes(entry.file_name().to_bytes()), entry.file_type()) {
            (name, _) if name == "." || name == ".." => {}
            (name, Some(Type::Directory) | None) => tasks.push(Task::Enter(opened.clone(), name.to_owned())),
            (name, _) => files.push((entry.ino(), name.to_owned())),
        }
    }
    // In the order of their inodes, which is their order on the disk.
    files.sort_unstable();
    let mut names = files.into_iter().map(|(_, name)| name).peekable();
    while names.peek().is_some() {
        tasks.push(Task::Unlink(opened.clone(), names.by_ref().take(FILES_IN_A_TASK).collect()));
    }
    Ok(tasks)
}

fn unlink<'a>(parent: &Arc<Opened<'a>>, names: Vec<OsString>) -> Vec<Task<'a>> {
    for name in &names {
        parent.check(name, unlinkat(&parent.file, &**name, UnlinkatFlags::NoRemoveDir));
    }
    (parent.pass.removed)(names.len() as u64);
    Vec::new()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_goes_whole_and_what_its_links_name_stays() {
        let scratch = tempfile::tempdir().unwrap();
        let path = |name: &str| scratch.path().join(name);
        for dir in ["outside", "tree/read-only/closed", &format!("tree/{}", "deep/".repeat(200))] {
            fs::create_dir_all(path(dir)).unwrap();
            (0..300).for_each(|n| fs::write(path(dir).join(n.to_string()), "ab").unwrap());
        }
        std::os::unix::fs::symlink(path("outside"), path("tree/link")).unwrap();
        std::os::unix::fs::symlink(path("outside"), path("link")).unwrap();
        fs::hard_link(path("outside/0"), path("tree/shared")).unwrap();
        fs::hard_link(path("tree/read-only/closed/0"), path("tree/twice")).unwrap();
        assert_eq!(survey(&path("tree")).unwrap().bytes, 1200);
        fs::set_permissions(path("tree/read-only/closed"), Permissions::from_mode(0o000)).unwrap();
        fs::set_permissions(path("tree/read-only"), Permissions::from_mode(0o500)).unwrap();
        for name in ["tree", "link", "absent", "absent/below"] {
            tree(&path(name)).unwrap();
        }
        assert_eq!(dir::list(scratch.path()).unwrap(), ["outside"]);
        assert_eq!(dir::list(&path("outside")).unwrap().len(), 300);
    }
}
