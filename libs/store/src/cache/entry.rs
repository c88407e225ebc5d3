//! One entry under one root.

use std::fs;
use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use common::digest::Hasher;
use common::{Error, Exit, IoContext, Result, versioned};
use sys::atomic::{Access, Draft};
use sys::readers::Readers;
use sys::{dir, host};

use super::record::content_name;
use super::{Fault, Kind, Record, checked};
use crate::layout::DAMAGED;
use crate::{Root, sparse};

const RECORD: &str = "entry.json";

pub struct CacheEntry<'a> {
    root: &'a Root,
    relative: &'a Path,
    dir: PathBuf,
}

impl<'a> CacheEntry<'a> {
    /// `relative` comes from a [`super::Key`] or an [`super::Item`].
    pub fn at(root: &'a Root, relative: &'a Path) -> Self {
        Self { root, relative, dir: root.path().join(relative) }
    }

    pub fn root(&self) -> &'a Root {
        self.root
    }

    pub fn relative(&self) -> &'a Path {
        self.relative
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The record as the server has it now; `None` is a miss.
    pub fn look(&self) -> Result<Option<Record>, Fault> {
        // An NFS client would otherwise follow the directory to wherever `prune` or a repair has renamed it.
        dir::refresh(dir::parent(&self.dir));
        let path = self.dir.join(RECORD);
        let Some(bytes) = dir::read_fresh(&path).map_err(|why| Fault::reading(&path, why))? else { return Ok(None) };
        match versioned::decode::<Record>(&bytes, &path)? {
            record if record.is_sound() => Ok(Some(record)),
            _ => Err(Fault::Damaged(format!("{path:?} does not match its own digest"))),
        }
    }

    /// Gives the content to `consume`, and then its result if the content was right. Until then, nothing that `consume`
    /// made may be shown.
    pub fn read<T>(&self, record: &Record, consume: impl FnOnce(&mut dyn BufRead) -> T) -> Result<T, Fault> {
        let path = self.dir.join(record.content_name());
        let file = dir::open_fresh(&path).and_then(|file| file.ok_or(io::ErrorKind::NotFound.into()));
        checked::read(file.map_err(|why| Fault::reading(&path, why))?, &path, record, consume)
    }

    /// Who may read the content.
    pub fn readers(&self, record: &Record) -> Result<Readers, Fault> {
        let path = self.dir.join(record.content_name());
        fs::metadata(&path).map(|found| Readers::of(&found)).map_err(|why| Fault::reading(&path, why))
    }

    /// When it was stored, or else when its fill began, by the server's clock.
    pub(super) fn stored_at(&self) -> Option<SystemTime> {
        dir::refresh(&self.dir);
        fs::metadata(self.dir.join(RECORD)).or_else(|_| fs::metadata(&self.dir)).ok()?.modified().ok()
    }

    /// Makes it count as stored just now.
    pub fn renew(&self) -> Result<()> {
        let record = self.dir.join(RECORD);
        sys::clock::touch(&record).on("stamp", &record)
    }

    /// Reads the whole entry, only to check it.
    pub fn verify(&self) -> Result<Option<Record>, Fault> {
        self.look()?.map(|record| self.read(&record, |_| ()).map(|()| record)).transpose()
    }

    /// Records a use, for `prune`. A cache that is read-only serves all the same.
    pub fn mark_used(&self) {
        let _ = sys::clock::touch(&self.dir);
    }

    /// Creates the entry's directory.
    pub fn create(&self) -> Result<()> {
        dir::refresh(dir::parent(&self.dir));
        self.root.create_dir(self.relative).map(drop)
    }

    /// Removes the directory of a fill that stored nothing.
    pub fn remove_if_empty(&self) {
        let _ = fs::remove_dir(&self.dir);
    }

    /// Starts the content of an entry that has none. The caller holds the exclusive lock.
    pub fn writer(&self) -> Result<Writer<'_>> {
        self.create()?;
        // Creating a file first makes an NFS client list the directory afresh.
        let draft = Draft::new(&self.dir, Access::Mode(0o600)).on("write in", &self.dir)?;
        let names = dir::list(&self.dir).on("list", &self.dir)?;
        if !names.iter().any(|name| name == RECORD) {
            for left in names.iter().map(|name| self.dir.join(name)).filter(|left| left != draft.path()) {
                let _ = fs::remove_file(left);
            }
        }
        Ok(Writer { dir: &self.dir, draft, hasher: Hasher::default(), bytes: 0, failure: None })
    }

    /// Moves a damaged entry out of the way, in place of the last one, and says where to. The caller holds the
    /// exclusive lock, and has checked again since taking it.
    pub fn set_aside(&self) -> Result<PathBuf> {
        let mut aside = self.dir.clone().into_os_string();
        aside.push(DAMAGED);
        let aside = PathBuf::from(aside);
        let _ = sys::remove::tree(&aside);
        match fs::rename(&self.dir, &aside) {
            Ok(()) => Ok(aside),
            Err(why) if dir::is_absent(&why) => Ok(aside),
            // The disk is too full for another name, or somebody still reads the last one.
            Err(why) => self.forget().map(|()| self.dir.clone()).map_err(|_| Error::io("set aside", &self.dir, why)),
        }
    }

    /// Turns the entry into a miss. The caller holds the exclusive lock.
    pub fn forget(&self) -> Result<()> {
        let record = self.dir.join(RECORD);
        sys::remove::tree(&record).on("remove", &record)
    }
}

/// Content on its way into an entry. Dropping it stores nothing.
pub struct Writer<'a> {
    dir: &'a Path,
    draft: Draft,
    hasher: Hasher,
    bytes: u64,
    failure: Option<Error>,
}

impl Writer<'_> {
    /// Why a write failed, if one did. It tells a failing cache from a failing source.
    pub fn failure(&self) -> Option<Error> {
        self.failure.clone()
    }

    /// Makes the entry visible, with content that only `readers` can read. If another writer came first, its entry stays and this one is discarded.
    pub fn publish(mut self, label: &str, kind: Kind, readers: Readers) -> Result<Record> {
        self.draft.file().set_len(self.bytes).and_then(|()| self.draft.open_to(readers)).on("write in", self.dir)?;
        let id = host::random_id();
        let content = self.dir.join(content_name(&id));
        let record = Record::new(label, kind, self.bytes, self.hasher.hex(), id);
        self.draft.replace(&content).on("write", &content)?;
        // After an error the record may be there all the same, so its content stays for the next filler to judge.
        if !crate::record::write_new(&self.dir.join(RECORD), &record)? {
            let _ = fs::remove_file(content);
        }
        Ok(record)
    }
}

impl Write for Writer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let failure = match sys::signal::received() {
            Some(signal) => Some(Error::new(Exit::Signal(signal), "stopped by a signal")),
            None => sparse::write_at(self.draft.file(), self.bytes, bytes).on("write in", self.dir).err(),
        };
        if let Some(failure) = failure {
            return Err(io::Error::other(self.failure.insert(failure).clone()));
        }
        self.hasher.update(bytes);
        self.bytes += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
