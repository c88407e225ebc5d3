//! The record of metrics, which lies beside that of outcomes. It is a line of JSON with its index, and then each build's
//! row, as JSON that zstd has compressed.

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use common::revision::Revision;
use common::settings::BuildId;
use common::versioned::{self, Unreadable};
use common::{Error, IoContext, Result, checkout};
use history::metrics::{Ancestry, Index, MOST_BUILDS, Row};
use history::outcomes::Branch;
use plan::metrics::{Rules, Yardstick};
use results::metrics::Measured;

use crate::Root;
use crate::shared_file::{SharedFile, read_patiently};

const EXTENSION: &str = "metrics";
/// Of the file, and of one row unpacked. Far above what real records take.
const LARGEST: u64 = 1 << 30;
const LARGEST_ROW: usize = 64 << 20;

pub struct Place {
    file: SharedFile,
}

#[derive(Default)]
pub struct Record {
    pub index: Index,
    bytes: Vec<u8>,
    /// Where each build's row is among the bytes.
    rows: Vec<Range<usize>>,
    name: String,
}

/// A build, as far as its metrics are concerned.
pub struct Subject<'a> {
    pub id: Option<&'a BuildId>,
    pub revision: &'a Revision,
    /// The configuration's key.
    pub trunk: Option<&'a str>,
    pub rules: &'a Rules,
}

impl Subject<'_> {
    pub fn is_trunk(&self) -> bool {
        Branch::of(self.revision).is_trunk(self.trunk)
    }
}

impl Record {
    /// Of the build at this place in the index.
    pub fn row(&self, place: usize) -> Result<Row> {
        let json = zstd::bulk::decompress(&self.bytes[self.rows[place].clone()], LARGEST_ROW).ok();
        json.and_then(|json| serde_json::from_slice(&json).ok()).ok_or_else(|| damaged(&self.name))
    }

    fn decode(bytes: Vec<u8>, path: &Path) -> Result<Self, Unreadable> {
        let name = format!("{path:?}");
        let mut end = bytes.iter().position(|&byte| byte == b'\n').map_or(bytes.len(), |at| at + 1);
        let index: Index = if bytes.is_empty() { Index::default() } else { versioned::decode(&bytes[..end], path)? };
        let mut next = |length: usize| {
            let start = std::mem::replace(&mut end, usize::MAX);
            end = start.saturating_add(length);
            start..end
        };
        let rows = index.builds.iter().map(|build| next(build.bytes)).collect();
        if end == bytes.len() {
            Ok(Self { index, bytes, rows, name })
        } else {
            Err(Unreadable::Damaged(damaged(&name)))
        }
    }

    /// Gives the place of the build, and its new row.
    fn learn(&mut self, id: &BuildId, build: &Subject, tasks: &[&Measured]) -> Result<(usize, Vec<u8>)> {
        let (place, is_new) = self.index.place_of(id, build.revision.commit.as_deref(), build.rules);
        if is_new {
            self.rows.insert(place, 0..0);
        }
        // A row that is damaged is made anew.
        let mut row = self.row(place).unwrap_or_default();
        self.index.fill(place, tasks, &mut row);
        let packed = packed(&row).on("compress", self.name.as_ref())?;
        self.index.builds[place].bytes = packed.len();
        Ok((place, packed))
    }
}

fn damaged(name: &str) -> Error {
    Error::bad_input(format!("{name} is a damaged record of metrics"))
}

/// A whole number is written with no `.0`.
fn packed(row: &Row) -> std::io::Result<Vec<u8>> {
    let json = serde_json::to_string(row)?.replace(".0,", ",");
    let mut compressor = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
    compressor.include_checksum(true)?;
    compressor.compress(json.as_bytes())
}

impl Place {
    /// The file that belongs to this one of outcomes.
    pub fn beside(outcomes: &Path) -> PathBuf {
        outcomes.with_added_extension(EXTENSION)
    }

    /// Beside the file of `outcomes`, if the user has named one; or else under the `root`.
    pub fn new(outcomes: Option<&Path>, name: &str, root: impl FnOnce() -> Result<Root>) -> Result<Self> {
        let file = match outcomes {
            Some(file) => SharedFile::named(&Self::beside(file)),
            None => SharedFile::under(&root()?, name, EXTENSION),
        };
        Ok(Self { file })
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// A file that is not there yet is an empty record.
    pub fn load(&self) -> Result<Record> {
        Record::decode(self.read()?, self.path()).map_err(|(Unreadable::Newer(why) | Unreadable::Damaged(why))| why)
    }

    fn read(&self) -> Result<Vec<u8>> {
        if self.file.is_no_file() || self.path().metadata().is_ok_and(|found| found.len() > LARGEST) {
            return Err(Error::bad_input(format!("{:?} is not a record of metrics", self.path())));
        }
        read_patiently(|| sys::dir::read_fresh(self.path()).on("read", self.path())).map(Option::unwrap_or_default)
    }

    /// Adds the values of the tasks that have passed, if the build is the trunk's. Says whether it has recorded the build.
    pub fn update(&self, build: &Subject, tasks: &[&Measured]) -> Result<bool> {
        let tasks = Vec::from_iter(tasks.iter().copied().filter(|task| task.has_passed && !task.values.is_empty()));
        let has_news = !tasks.is_empty() || build.rules.accepts_an_end();
        let Some(id) = build.id.filter(|_| build.is_trunk() && has_news) else { return Ok(false) };
        self.file.lock("the record of metrics", |locked| {
            let mut record = match Record::decode(self.read()?, self.path()) {
                Ok(record) => record,
                Err(Unreadable::Newer(why)) => return Err(why),
                Err(Unreadable::Damaged(why)) => {
                    log::warn!("{why}; it is set aside as {:?}", locked.keep_copy("damaged")?);
                    Record::default()
                }
            };
            let (place, packed) = record.learn(id, build, &tasks)?;
            let too_old = record.index.builds.len().saturating_sub(MOST_BUILDS);
            record.index.builds.drain(..too_old);
            let row =
                |(at, row): (usize, &Range<usize>)| if at == place { &packed[..] } else { &record.bytes[row.clone()] };
            locked.replace(|out| {
                out.write_all(versioned::encode(&record.index).trim_ascii_end())?;
                out.write_all(b"\n")?;
                record.rows.iter().enumerate().skip(too_old).map(row).try_for_each(|row| out.write_all(row))
            })?;
            Ok(true)
        })
    }
}

/// What `build` is judged by on a platform. Baselines that cannot be read are said so, and limits still hold.
pub struct Yardsticks<'a> {
    build: Subject<'a>,
    record: Result<Record>,
    ancestry: Ancestry,
}

impl<'a> Yardsticks<'a> {
    /// `outcomes` and `name` are as for [`Place::new`].
    pub fn load(outcomes: Option<&Path>, name: &str, build: Subject<'a>) -> Self {
        let place = match Root::of_ci() {
            Some((root, name)) => Place::new(outcomes, &name, || Ok(root)),
            None => Place::new(outcomes, name, Root::of_records),
        };
        let record = place.and_then(|place| place.load());
        let is_cold = |record: &Record| record.index.builds.is_empty() && Root::is_restored() && !build.is_trunk();
        let cold = || Error::not_found("the history that was restored has none");
        let record = record.and_then(|record| if is_cold(&record) { Err(cold()) } else { Ok(record) });
        let has_builds = record.as_ref().is_ok_and(|record| !record.index.builds.is_empty());
        let (commits, is_whole) =
            build.revision.commit.as_deref().filter(|_| has_builds).and_then(checkout::ancestors).unwrap_or_default();
        Self { ancestry: Ancestry { commits: commits.into_iter().zip(0..).collect(), is_whole }, build, record }
    }

    pub fn is_empty(&self) -> bool {
        self.record.as_ref().map_or(true, |record| record.index.builds.is_empty())
    }

    pub fn of(&self, platform: &str, has_task: impl Fn(&str) -> bool) -> Yardstick {
        let Subject { id, rules, .. } = self.build;
        let baselines = self.record.as_ref().map_err(Clone::clone).and_then(|record| {
            if record.index.is_unrelated_to(id, &self.ancestry) {
                return Err(Error::not_found("this commit descends from none at which the trunk has recorded values"));
            }
            let is_wanted = |it: &history::metrics::Series| it.platform == platform && has_task(&it.id);
            record.index.baselines(is_wanted, (id, &self.ancestry, rules), |place| record.row(place))
        });
        let unread = baselines.as_ref().err().map(|why| why.message.clone());
        Yardstick {
            rules: rules.clone(),
            baselines: baselines.unwrap_or_default(),
            is_trunk: self.build.is_trunk(),
            unread,
        }
    }
}
