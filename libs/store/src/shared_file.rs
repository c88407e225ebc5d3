//! A file that many update: under the root, or where the user says.
//!
//! Readers take no lock, since the file is only ever replaced whole. An update holds the file's lock from before it
//! reads until it has renamed, so none loses another's work. A crash leaves the old file or the new one.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use common::{Exit, IoContext, Result, names};
use lease::Lock;
use sys::atomic::{Access, Draft};

use crate::Root;
use crate::layout::HISTORIES;

pub(crate) struct SharedFile {
    pub path: PathBuf,
    root: Option<Root>,
}

/// The file, while its lock is held.
pub(crate) struct Locked<'a> {
    what: &'a str,
    path: &'a Path,
    access: Access,
    still_held: &'a dyn Fn() -> Result<()>,
}

impl SharedFile {
    pub fn under(root: &Root, name: &str, extension: &str) -> Self {
        let path = root.path().join(HISTORIES).join(format!("{}.{extension}", names::component(name)));
        Self { path, root: Some(root.clone()) }
    }

    pub fn named(path: &Path) -> Self {
        Self { path: path.to_owned(), root: None }
    }

    pub fn is_under_root(&self) -> bool {
        self.root.is_some()
    }

    /// Whether something else, such as a directory, is in its place.
    pub fn is_no_file(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|found| !found.is_file())
    }

    /// Runs `update` under the file's lock. `what` names the file in messages.
    pub fn lock<T>(&self, what: &str, update: impl FnOnce(&Locked) -> Result<T>) -> Result<T> {
        // A link is followed, so that all who reach one file take one lock, and the link stays.
        let path = &fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone());
        match &self.root {
            Some(root) => drop(root.create_dir(HISTORIES)?),
            None => sys::dir::create_all(sys::dir::parent(path)).on("create", sys::dir::parent(path))?,
        }
        let lock = Lock::at(path).named(format!("{what} {:?}", self.path));
        let held = lock.wait()?;
        // A user's own file keeps its permissions.
        let access = match self.root {
            Some(_) => Access::Shared,
            None => fs::metadata(path).map_or(Access::Umask, |found| Access::Mode(found.permissions().mode() & 0o777)),
        };
        let updated = update(&Locked { what, path, access, still_held: &|| held.check() });
        drop(held);
        if self.root.is_none() {
            lock.retire();
        }
        updated
    }
}

/// Tries again after an error of the storage: on NFS a file that another machine replaces goes stale under its reader.
pub(crate) fn read_patiently<T>(read: impl Fn() -> Result<T>) -> Result<T> {
    let mut tries = 1;
    loop {
        match read() {
            Err(error) if error.exit == Exit::Io && tries < 5 => tries += 1,
            found => return found,
        }
    }
}

impl Locked<'_> {
    pub fn replace(&self, write: impl FnOnce(&mut BufWriter<&mut File>) -> io::Result<()>) -> Result<()> {
        let (action, path) = (&format!("write {}", self.what), self.path);
        let mut draft = Draft::new(sys::dir::parent(path), self.access).on(action, path)?;
        let mut out = BufWriter::with_capacity(1 << 17, draft.file());
        write(&mut out).and_then(|()| out.flush()).and_then(|()| out.get_ref().sync_all()).on(action, path)?;
        drop(out);
        (self.still_held)()?;
        draft.replace(path).on(action, path)
    }

    /// Copies the file to `<path>.<label>`, with a number if that is taken.
    pub fn keep_copy(&self, label: &str) -> Result<PathBuf> {
        let attempt = |copy: &Path| {
            let mut draft = Draft::new(sys::dir::parent(self.path), self.access)?;
            io::copy(&mut File::open(self.path)?, draft.file())?;
            draft.publish(copy)
        };
        let mut number = 1;
        loop {
            let extension = if number == 1 { label.to_owned() } else { format!("{label}-{number}") };
            let copy = self.path.with_added_extension(extension);
            if !copy.exists() && attempt(&copy).on("write", &copy)? {
                return Ok(copy);
            }
            number += 1;
        }
    }
}
