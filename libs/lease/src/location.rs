//! Where a lock's state is, and what messages call the lock.

use std::io;
use std::path::{Path, PathBuf};

use common::Error;

use crate::disk::Disk;

#[derive(Clone, Debug)]
pub(crate) struct LockLocation {
    path: PathBuf,
    /// `<path>.lease`.
    pub dir: PathBuf,
    pub name: Option<String>,
    /// Whether names are taken by how long they have rested there.
    pub rotates: bool,
}

impl LockLocation {
    pub fn of(path: &Path) -> Self {
        // `boards/` and `boards` are one lock.
        let path: PathBuf = path.components().collect();
        let mut dir = path.clone().into_os_string();
        dir.push(".lease");
        Self { path, dir: dir.into(), name: None, rotates: false }
    }

    pub fn name(&self) -> String {
        self.name.clone().unwrap_or_else(|| format!("the lock {:?}", self.path))
    }

    pub fn open(&self) -> io::Result<Disk> {
        // A lock's state is no input of a watched task that takes it.
        sys::watch::mark("ours", &self.dir);
        match Disk::open(&self.dir) {
            Err(why) if sys::dir::is_absent(&why) => {
                let dir = std::path::absolute(&self.dir)?;
                sys::dir::open_fresh(sys::dir::parent(&dir))?;
                sys::dir::create_below(sys::dir::parent(&dir), &dir).and_then(|()| Disk::open(&dir))
            }
            opened => opened,
        }
    }

    pub fn failure(&self, why: io::Error) -> Error {
        let kind = why.kind();
        match why.downcast::<Error>() {
            Ok(error) => Error { message: format!("in {:?}: {}", self.dir, error.message), ..error },
            Err(why) => {
                let (error, parent) =
                    (Error::io("use the lock's directory", &self.dir, why), sys::dir::parent(&self.dir));
                match kind {
                    io::ErrorKind::NotFound => {
                        error.hint(format!("create {parent:?}, or mount the storage that holds it"))
                    }
                    io::ErrorKind::NotADirectory => error.hint("move away the file that is in its place"),
                    io::ErrorKind::PermissionDenied => error.hint("every user of a lock needs leave to write there"),
                    _ => error,
                }
            }
        }
    }
}
