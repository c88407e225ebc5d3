//! A prepared file or tree replaces a user's DEST whole, and an existing DEST survives any failure. A directory is
//! replaced only if that loses nothing of the user's, which [`receipts`] tell, or if the user allows it.
//!
//! Beside DEST lie a hidden directory `X`, which its owner keeps locked with `flock`, and the content, `X.new`. They are
//! siblings because a read-only directory cannot be moved to another parent. One rename or exchange shows the content.
//! NFS cannot exchange, so there a tree takes two steps: DEST becomes `X.old`, while the link `X/dest` remembers its
//! name, and `X.new` becomes DEST. After a crash, the next [`Staged::beside`] in that directory puts back an `X.old`
//! that nothing replaced, and clears the rest away.
//!
//! As with `cp`, the content is not flushed to the disk: it outlives any process, but not a power cut.

mod receipts;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};

use crate::atomic::rename;
use crate::{dir, host, remove};

const PREFIX: &str = ".shardyard-stage.";
/// Another machine's `flock` cannot be seen, so its leftovers stay until nobody can still be working on them.
const ABANDONED_AFTER: Duration = Duration::from_secs(7 * 86_400);

/// A file or tree that is being prepared out of sight.
#[must_use = "the content is discarded when this is dropped"]
pub struct Staged {
    dest: PathBuf,
    /// DEST was written with a slash at its end.
    wants_dir: bool,
    may_lose: bool,
    names: Names,
    _lock: File,
}

struct Names {
    own: PathBuf,
    new: PathBuf,
    old: PathBuf,
}

impl Staged {
    /// Makes room beside `dest`, creating the directories above it. What [`check`] refuses is refused here too.
    pub fn beside(dest: &Path) -> io::Result<Self> {
        let (wants_dir, dest) = (dest.as_os_str().as_encoded_bytes().ends_with(b"/"), check(dest)?);
        let parent = dir::parent(&dest);
        // A `flock` on a directory reaches no further than this machine.
        let ours = format!("{PREFIX}{}.", host::Machine::current().key().unwrap_or_else(host::random_id));
        match fs::read_dir(parent) {
            Ok(entries) => sweep(entries, &ours),
            Err(_) => fs::create_dir_all(parent)?,
        }
        loop {
            let names = Names::of(parent.join(format!("{ours}{}", host::random_id())));
            fs::create_dir(&names.own)?;
            // Until it is locked the directory looks abandoned, and another caller may sweep it.
            match File::open(&names.own) {
                Ok(lock) if !matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)) && exists(&names.own)? => {
                    return Ok(Self { dest, wants_dir, may_lose: false, names, _lock: lock });
                }
                Err(why) if !dir::is_absent(&why) => return Err(why),
                _ => {}
            }
        }
    }

    /// Whether the user gave `--replace`, and so lets a tree take the place of files that we did not put there.
    pub fn replacing(mut self, is_allowed: bool) -> Self {
        self.may_lose = is_allowed;
        self
    }

    /// Refuses (`InvalidInput`) if DEST is a directory that holds something of the user's, which the content so far
    /// lacks. [`Staged::commit`] asks this too; ask before making content that is dear.
    pub fn refuse_loss(&self) -> io::Result<()> {
        if self.may_lose || !look(&self.dest)?.is_some_and(|found| found.is_dir()) {
            return Ok(());
        }
        receipts::stranger(&self.dest, &self.names.new)?.map_or(Ok(()), |name| {
            Err(refusal(&format!(
                "it would be replaced whole, and {name:?} in it is not as shardyard put it there; \
                 name a new path, or give --replace to delete what it holds"
            )))
        })
    }

    /// Where to create the file or the directory. Nothing is there at first.
    pub fn path(&self) -> &Path {
        &self.names.new
    }

    /// An empty directory on DEST's file system, for anything else. It goes when `self` does.
    pub fn scratch(&self) -> &Path {
        &self.names.own
    }

    /// Takes what was made in [`Staged::scratch`] as the content.
    pub fn adopt(&self, made: &Path) -> io::Result<()> {
        let found = fs::symlink_metadata(made)?;
        if !found.is_dir() || found.mode() & 0o200 != 0 {
            return rename(made, self.path());
        }
        fs::set_permissions(made, fs::Permissions::from_mode(found.mode() | 0o200))?;
        rename(made, self.path()).and_then(|()| fs::set_permissions(self.path(), found.permissions()))
    }

    /// Removes what was prepared, for another try.
    pub fn clear(&self) -> io::Result<()> {
        remove_any(&self.names.new)
    }

    /// Puts the content in DEST's place. A symbolic link there is never followed. A file never replaces a
    /// directory (`InvalidInput`): the user most likely meant "into".
    pub fn commit(self) -> io::Result<()> {
        let (new, dest) = (&self.names.new, &self.dest);
        if !fs::symlink_metadata(new)?.is_dir() {
            return match self.wants_dir || dest.is_dir() {
                true => Err(refusal("it names a directory, and the content is a file; name the file itself")),
                false => rename(new, dest),
            };
        }
        if !self.may_lose && look(dest)?.is_some_and(|found| !found.is_dir()) {
            return Err(refusal("it is a file or a link, and the content is a directory; give --replace to delete it"));
        }
        self.refuse_loss()?;
        let own = self.names.own.file_name().unwrap_or_default().to_string_lossy();
        let outdated = receipts::write(dest, PREFIX, own.trim_start_matches(PREFIX), new)?;
        self.show_tree()?;
        outdated.iter().for_each(|receipt| drop(fs::remove_file(receipt)));
        Ok(())
    }

    fn show_tree(&self) -> io::Result<()> {
        // Callers that share a DEST can take it from under each other between any two calls.
        let mut tries = 0;
        loop {
            let placed = match rename(&self.names.new, &self.dest) {
                Err(why) if is_taken(&why) => self.exchange(),
                other => other,
            };
            match placed {
                Err(why) if (is_taken(&why) || dir::is_absent(&why)) && tries < 100 => tries += 1,
                other => return other,
            }
        }
    }

    fn exchange(&self) -> io::Result<()> {
        match renameat2(AT_FDCWD, &self.names.new, AT_FDCWD, &self.dest, RenameFlags::RENAME_EXCHANGE) {
            Err(Errno::EINVAL | Errno::ENOSYS | Errno::EOPNOTSUPP) => {
                self.move_dest_aside().and_then(|()| rename(&self.names.new, &self.dest))
            }
            other => Ok(other?),
        }
    }

    fn move_dest_aside(&self) -> io::Result<()> {
        self.names.forget_old()?;
        std::os::unix::fs::symlink(self.dest.file_name().unwrap_or_default(), self.names.note())?;
        rename(&self.dest, &self.names.old)
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let _ = self.names.clear_away();
    }
}

impl Names {
    fn of(own: PathBuf) -> Self {
        Self { new: own.with_added_extension("new"), old: own.with_added_extension("old"), own }
    }

    fn note(&self) -> PathBuf {
        self.own.join("dest")
    }

    /// The note goes first, so that half of a removed tree is never put back.
    fn forget_old(&self) -> io::Result<()> {
        remove_any(&self.note()).and_then(|()| remove_any(&self.old))
    }

    fn clear_away(&self) -> io::Result<()> {
        if exists(&self.old)?
            && exists(&self.note())?
            && let Some(name) = fs::read_link(self.note())?.file_name()
        {
            let dest = self.own.with_file_name(name);
            if exists(&self.new)? && !exists(&dest)? {
                rename(&self.old, &dest)?;
            }
        }
        self.forget_old()?;
        // Renamed first: if the owner lives after all, its commit fails instead of showing half a tree.
        if fs::rename(&self.new, &self.old).is_ok() {
            remove_any(&self.old)?;
        }
        fs::remove_dir(&self.own).or_else(|_| remove_any(&self.own))
    }
}

/// Gives `dest` as an absolute path, or `InvalidInput` if nobody can mean to replace it: a device, a mount point, or a
/// directory that holds the working directory, the home directory or the shared root.
pub fn check(dest: &Path) -> io::Result<PathBuf> {
    let Some(name) = dest.file_name() else { return Err(refusal("it would be replaced whole; name a new path in it")) };
    let dest = std::path::absolute(dir::parent(dest))?.join(name);
    let Ok(found) = fs::symlink_metadata(&dest) else { return Ok(dest) };
    if found.is_dir() {
        let real = dest.canonicalize()?;
        let variables = ["HOME", "SHARDYARD_ROOT", "SHARDYARD_LOCAL_CACHE"];
        let variables = variables.map(|name| (name, std::env::var_os(name).unwrap_or_default()));
        for (what, path) in [("the working directory", ".".into())].into_iter().chain(variables) {
            if fs::canonicalize(path).is_ok_and(|path| path.starts_with(&real)) {
                return Err(refusal(&format!("it would be replaced whole, and it holds {what}; name a new path")));
            }
        }
        if fs::metadata(dir::parent(&real))?.dev() != found.dev() {
            return Err(refusal("it is a mount point, which cannot be replaced; name a new path in it"));
        }
    } else if !found.is_file() && (!found.is_symlink() || dir::parent(&dest) == Path::new("/dev")) {
        return Err(refusal("it is neither a file nor a directory"));
    }
    Ok(dest)
}

/// Whether this is the name of something that we keep beside a DEST.
pub fn is_ours(name: &OsStr) -> bool {
    name == receipts::DIR || name.as_encoded_bytes().starts_with(PREFIX.as_bytes())
}

/// Closes a file that was written. NFS may report a full disk only now, and dropping the file would hide that.
pub fn close(file: File) -> io::Result<()> {
    Ok(nix::unistd::close(file)?)
}

fn refusal(why: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, why)
}

fn look(path: &Path) -> io::Result<Option<fs::Metadata>> {
    fs::symlink_metadata(path).map(Some).or_else(|why| if dir::is_absent(&why) { Ok(None) } else { Err(why) })
}

fn exists(path: &Path) -> io::Result<bool> {
    Ok(look(path)?.is_some())
}

fn is_taken(why: &io::Error) -> bool {
    matches!(why.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists | ErrorKind::NotADirectory)
}

fn remove_any(path: &Path) -> io::Result<()> {
    if exists(path)? { remove::tree(path) } else { Ok(()) }
}

/// Clears away what this user's killed callers left.
fn sweep(entries: fs::ReadDir, ours: &str) {
    for entry in entries.flatten() {
        let name = entry.file_name();
        let Some(name) = name.to_str().filter(|name| name.starts_with(PREFIX)) else { continue };
        let Ok(found) = entry.metadata() else { continue };
        let is_old = found.modified().ok().and_then(|time| time.elapsed().ok()) > Some(ABANDONED_AFTER);
        if name.rsplit('.').next().is_some_and(host::is_random_id)
            && (found.is_dir() && found.uid() == host::uid())
            && (name.starts_with(ours) || is_old)
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            let _ = Names::of(entry.path()).clear_away();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree_beside(dest: &Path, file: &str) -> Staged {
        let staged = Staged::beside(dest).unwrap();
        fs::create_dir(staged.path()).unwrap();
        fs::write(staged.path().join(file), "").unwrap();
        staged
    }

    fn crash(staged: Staged) {
        staged._lock.unlock().unwrap();
        std::mem::forget(staged);
    }

    #[test]
    fn a_tree_replaces_a_tree_whole_and_only_on_commit() {
        let top = tempfile::tempdir().unwrap();
        let dest = top.path().join("above/dest");
        tree_beside(&dest, "first").commit().unwrap();
        drop(tree_beside(&dest, "dropped"));
        assert_eq!(dir::list(&dest).unwrap(), ["first"]);
        tree_beside(&dest, "second").commit().unwrap();
        assert_eq!(dir::list(&dest).unwrap(), ["second"]);
        assert_eq!(dir::list(&dest.with_file_name(receipts::DIR).join("dest")).unwrap().len(), 1);
        assert_eq!(dir::list(&top.path().join("above")).unwrap(), [receipts::DIR, "dest"]);
    }

    #[test]
    fn a_crash_between_two_renames_is_undone_by_the_next_caller_who_spares_the_living() {
        let top = tempfile::tempdir().unwrap();
        let dest = top.path().join("dest");
        tree_beside(&dest, "first").commit().unwrap();
        let (living, dying) = (tree_beside(&dest, "living"), tree_beside(&dest, "dying"));
        dying.move_dest_aside().unwrap();
        crash(dying);
        drop(Staged::beside(&dest).unwrap());
        assert_eq!(dir::list(&dest).unwrap(), ["first"]);
        living.commit().unwrap();
        assert_eq!(dir::list(&dest).unwrap(), ["living"]);
        assert_eq!(dir::list(top.path()).unwrap(), [receipts::DIR, "dest"]);
    }

    #[test]
    fn a_file_never_replaces_a_directory() {
        let top = tempfile::tempdir().unwrap();
        let dest = top.path().join("dest");
        tree_beside(&dest, "needed").commit().unwrap();
        let staged = Staged::beside(&dest).unwrap();
        fs::write(staged.path(), "").unwrap();
        assert_eq!(staged.commit().unwrap_err().kind(), ErrorKind::InvalidInput);
        assert_eq!(dir::list(&dest).unwrap(), ["needed"]);
    }

    #[test]
    fn the_working_directory_and_special_files_are_refused() {
        let top = tempfile::tempdir().unwrap();
        let pipe = top.path().join("pipe");
        nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU).unwrap();
        for dest in [".".into(), "".into(), top.path().join("a/.."), std::env::current_dir().unwrap(), pipe] {
            assert_eq!(check(&dest).unwrap_err().kind(), ErrorKind::InvalidInput, "{dest:?}");
        }
    }
}
