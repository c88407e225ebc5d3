//! Where a stage's record is kept: a directory, with one file as a rule.
//!
//! Nobody takes a lock. A writer merges all the files that it finds into one of its own, and only then removes them. Two
//! at once leave two files, which the next merges. A file's name holds its digest, so that any damage shows.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use crate::records::Record;
use common::versioned::{self, Unreadable};
use common::{Error, IoContext, Result, digest, settings};
use plan::config::Recipe;
use sys::atomic::{self, Access};
use sys::{clock, dir};

use store::{Root, layout};

const MOST_LOOKS: usize = 10;
/// Far above what a record's bounds allow.
const LARGEST: u64 = 1 << 30;

/// `None` unless one is set.
pub fn shared_root() -> Result<Option<Root>> {
    settings::path("SHARDYARD_ROOT").map(|path| Root::at(&path)).transpose()
}

pub struct RecordDir {
    root: Root,
    /// From the root.
    relative: PathBuf,
}

#[derive(Default)]
struct Found {
    record: Record,
    /// Those that the next writer replaces.
    files: Vec<PathBuf>,
}

impl RecordDir {
    pub fn of(root: &Root, history: &str, recipe: &Recipe) -> Self {
        Self { root: root.clone(), relative: layout::passes_dir(history, &recipe.platform, &recipe.name) }
    }

    pub fn path(&self) -> PathBuf {
        self.root.path().join(&self.relative)
    }

    /// Microseconds on the root's clock.
    pub fn now(&self) -> Result<u64> {
        let now = clock::server_now(self.root.path()).on("write in", self.root.path())?;
        Ok(now.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64)
    }

    pub fn load(&self) -> Result<Record> {
        Ok(self.look()?.record)
    }

    /// Tells `prune` that it is of use.
    pub fn touch(&self) {
        let _ = clock::touch(&self.path());
    }

    pub fn add(&self, new: &Record) -> Result<()> {
        let Found { mut record, files } = self.look()?;
        record.merge(new, &|_, _| true);
        let bytes = versioned::encode(&record.tidied(self.now()?));
        let name = format!("{}-{}.json", sys::host::random_id(), digest::of(&bytes));
        let path = self.root.create_dir(&self.relative)?.join(name);
        atomic::write(&path, &bytes, Access::Shared).on("write", &path)?;
        // One that stays is merged again.
        files.iter().for_each(|file| drop(std::fs::remove_file(file)));
        Ok(())
    }

    fn look(&self) -> Result<Found> {
        for _ in 0..MOST_LOOKS {
            if let Some(found) = self.look_once()? {
                return Ok(found);
            }
        }
        Err(Error::unavailable(format!("the files in {:?} keep changing", self.path())))
    }

    /// `None` if a writer has replaced a file meanwhile.
    fn look_once(&self) -> Result<Option<Found>> {
        let (dir, mut found, mut is_damaged) = (self.path(), Found::default(), false);
        for name in dir::list(&dir).on("list", &dir)? {
            let Some((_, digest)) = name.to_str().and_then(|name| name.strip_suffix(".json")?.rsplit_once('-')) else {
                continue;
            };
            let path = dir.join(&name);
            let is_no_record = path.symlink_metadata().is_ok_and(|it| !it.is_file() || it.len() > LARGEST);
            let bytes = if is_no_record { Some(Vec::new()) } else { dir::read_fresh(&path).on("read", &path)? };
            let Some(bytes) = bytes else { return Ok(None) };
            match decode(&bytes, digest, &path) {
                Ok(record) if found.record.is_empty() => found.record = record,
                Ok(record) => found.record.merge(&record, &|_, _| true),
                Err(Unreadable::Newer(why)) => {
                    log::warn!("{why}; its passes are not reused");
                    continue;
                }
                Err(Unreadable::Damaged(why)) => {
                    log::warn!("{why}; the stage's earlier passes are not reused");
                    is_damaged = true;
                }
            }
            found.files.push(path);
        }
        // It may have withdrawn any pass of the others.
        if is_damaged {
            found.record = Record::default();
        }
        Ok(Some(found))
    }
}

fn decode(bytes: &[u8], digest: &str, path: &Path) -> Result<Record, Unreadable> {
    let record: Record = versioned::decode(bytes, path)?;
    match digest::of(bytes) == digest && record.is_sound() {
        true => Ok(record),
        false => Err(Unreadable::Damaged(Error::bad_input(format!("{path:?} is a damaged record of passes")))),
    }
}
