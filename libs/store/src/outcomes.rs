//! The record of outcomes: `timings/<name>.outcomes` under the root, or a file that the user names.

use std::collections::HashMap;
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::path::Path;

use common::versioned::{self, Unreadable};
use common::{Error, IoContext, Result};
use history::outcomes::{Observed, Outcomes};
use serde::de::IgnoredAny;

use crate::Root;
use crate::shared_file::{SharedFile, read_patiently};

/// Far above what the record's bounds allow.
const LARGEST: u64 = 1 << 29;

/// From `file`, or else from the root. A record that cannot be read is an empty one, with a warning.
/// A desk goes by CI's record if there is one, since only that knows the trunk.
pub fn load(file: Option<&Path>, name: &str) -> Outcomes {
    let of_ci = Root::of_ci().map(|(root, name)| or_empty(Ok(Place::under(&root, &name))));
    match file {
        Some(file) => or_empty(Ok(Place::named(file))),
        None => of_ci.filter(|it| !it.is_empty()).unwrap_or_else(|| load_own(name)),
    }
}

/// From the root that this build is recorded in.
pub fn load_own(name: &str) -> Outcomes {
    or_empty(Root::open_or_local().map(|root| Place::under(&root, name)))
}

fn or_empty(place: Result<Place>) -> Outcomes {
    place.and_then(|place| place.load()).unwrap_or_else(|why| {
        log::warn!("{why}; going on without earlier outcomes");
        Outcomes::default()
    })
}

/// Where a record is kept.
pub struct Place {
    file: SharedFile,
}

enum Found {
    Record(Outcomes),
    Damaged(Error),
    /// Of a later release, or some other file that was named by mistake. It is never overwritten.
    NotOurs(Error),
}

impl Place {
    pub fn under(root: &Root, name: &str) -> Self {
        Self { file: SharedFile::under(root, name, "outcomes") }
    }

    pub fn named(path: &Path) -> Self {
        Self { file: SharedFile::named(path) }
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// A file that is not there yet is an empty record.
    pub fn load(&self) -> Result<Outcomes> {
        match self.look()? {
            Found::Record(record) => Ok(record),
            Found::Damaged(why) | Found::NotOurs(why) => Err(why),
        }
    }

    /// Adds `observed` under the record's lock, and says whether any of it was new. `trunk` is the configuration's key.
    pub fn update(&self, observed: &[Observed], trunk: Option<&str>) -> Result<bool> {
        if self.file.is_no_file() {
            return Err(self.not_a_record());
        }
        self.file.lock("the record of outcomes", |locked| {
            let mut record = match self.look()? {
                Found::Record(record) => record,
                Found::NotOurs(why) => return Err(why),
                Found::Damaged(why) => {
                    let copy = locked.keep_copy("damaged")?;
                    log::warn!("{why}; it is set aside as {copy:?}");
                    Outcomes::default()
                }
            };
            let mut is_changed = false;
            for build in observed {
                is_changed |= record.learn(build, trunk);
            }
            if is_changed {
                locked.replace(|out| out.write_all(&versioned::encode(&record)))?;
            }
            Ok(is_changed)
        })
    }

    fn look(&self) -> Result<Found> {
        if self.file.is_no_file() {
            return Ok(Found::NotOurs(self.not_a_record()));
        }
        let bytes = read_patiently(|| self.read())?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        if bytes.is_empty() {
            return Ok(Found::Record(Outcomes::default()));
        }
        Ok(match Outcomes::decode(bytes, self.path()) {
            Ok(record) => Found::Record(record),
            Err(_) if !self.file.is_under_root() && is_another_kind_of_file(bytes) => {
                Found::NotOurs(self.not_a_record())
            }
            Err(Unreadable::Newer(why)) => Found::NotOurs(why),
            Err(Unreadable::Damaged(why)) => Found::Damaged(why),
        })
    }

    fn read(&self) -> Result<Vec<u8>> {
        let file = match File::open(self.path()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            opened => opened.on("read", self.path())?,
        };
        let size = file.metadata().on("read", self.path())?.len();
        if size > LARGEST {
            return Err(self.not_a_record());
        }
        let mut bytes = Vec::with_capacity(size as usize);
        file.take(LARGEST).read_to_end(&mut bytes).on("read", self.path())?;
        Ok(bytes)
    }

    fn not_a_record(&self) -> Error {
        Error::bad_input(format!("{:?} is not a record of outcomes that this release can read", self.path()))
            .hint("give --outcomes a file of its own, or upgrade shardyard on this machine")
    }
}

/// Such as a report or a timing file.
fn is_another_kind_of_file(bytes: &[u8]) -> bool {
    let object = serde_json::from_slice::<HashMap<String, IgnoredAny>>(bytes);
    (bytes.starts_with(b"<") && !bytes.starts_with(b"<<")) || object.is_ok_and(|it| !it.contains_key("series"))
}
