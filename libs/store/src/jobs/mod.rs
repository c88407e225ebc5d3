//! Records of what runs on behalf of an owner: LSF jobs, and shards' local process trees.
//!
//! ```text
//! jobs/<id>/job.json          whose it is, and of which build; written before anything starts
//!           <lease>/          the owner's lease
//!           command.json      LSF only, like all that follows; `stdin` lies beside it
//!           run.<n>.json      each start of the job, with .stdout, .stderr, .end.json and a lease of its own
//!           refused.<r>.json  a host that pre-exec turned down
//!           lsf-report.txt    written by LSF
//!           stop.json         why the reaper ends it
//!           closed            no job is left, so only `prune` still cares
//! jobs/polls/                 answers from bjobs that waiters share
//! ```
//!
//! A record exists before its job, and the job's name holds its id. So whenever the owner dies, the reaper can find the
//! job, even one whose id nobody saw. Other users may write here: a file is believed only if it belongs to the right
//! user and nobody else can change it.

mod owned;
mod polls;
mod run;

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use common::settings::BuildId;
use common::versioned::{self, Format};
use common::{Error, IoContext, Result};
use lease::Watcher;
use serde::{Deserialize, Serialize};
use sys::atomic::{self, Access};
use sys::process::Identity;
use sys::{dir, host};

use crate::{Root, record};
pub use owned::Owned;
pub use polls::Polls;
pub use run::{Command, End, Outcome, Refusal, Run, Scratch, Start, Stream, Word};

const DIR: &str = "jobs";
/// Anyone may read it, but only its owner change it.
const OWN: Access = Access::Mode(0o644);
/// A record that no reaper has closed counts as finished after this long without a sign of life.
const ABANDONED_AFTER: Duration = Duration::from_secs(30 * 86_400);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub id: String,
    pub kind: Kind,
    pub owner: Identity,
    /// The owner's lease, whose id also marks a tree's processes.
    pub lease: String,
    pub member: Member,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Lsf { name: String },
    Tree { shard: String },
}

/// The build that a job works for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub build: Option<BuildId>,
    /// Absolute; in a record, relative if it lies under the root. `None`: the default for `build`.
    pub build_dir: Option<PathBuf>,
    pub platform: Option<String>,
    pub attempt: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    OwnerGone,
    Cancelled,
    /// By `--this-build`.
    Aborted,
}

#[derive(Serialize, Deserialize)]
struct Stop {
    reason: Reason,
}

impl Format for Job {
    const NAME: &'static str = "job record";
    const VERSION: u32 = 1;
}

impl Format for Stop {
    const NAME: &'static str = "order to stop";
    const VERSION: u32 = 1;
}

impl Member {
    /// As the environment says: a shard sets these variables for its commands.
    pub fn current() -> Result<Self> {
        Ok(Self {
            build: common::settings::build(),
            build_dir: common::settings::path("SHARDYARD_BUILD_DIR").and_then(|dir| std::path::absolute(dir).ok()),
            platform: common::settings::var("SHARDYARD_PLATFORM"),
            attempt: common::settings::attempt()?,
        })
    }
}

/// One record's directory. It may not exist, or not yet on this machine.
#[derive(Clone, Debug)]
pub struct Record {
    path: PathBuf,
    id: String,
}

impl Record {
    /// `None` if the path does not end in a record's id.
    pub fn at(path: &Path) -> Option<Self> {
        let id = path.file_name()?.to_str().filter(|id| host::is_random_id(id))?;
        Some(Self { path: path.to_owned(), id: id.to_owned() })
    }

    pub fn all(root: &Root) -> Result<Vec<Self>> {
        let dir = root.path().join(DIR);
        let names = dir::list(&dir).on("list", &dir)?;
        let records = names.iter().filter_map(|name| Self::at(&dir.join(name)));
        // One that we cannot look at counts, so that reading it gives the error.
        let may_be_dir =
            |path: &Path| path.symlink_metadata().map_or_else(|why| !dir::is_absent(&why), |it| it.is_dir());
        Ok(records.filter(|record| may_be_dir(&record.path)).collect())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// What it is for, and the user who wrote it. It speaks only for that user's jobs and processes.
    pub fn job(&self) -> Result<Option<(Job, u32)>> {
        let path = self.path.join("job.json");
        let Some((file, uid)) = open_guarded(&path)? else { return Ok(None) };
        let job: Job = versioned::decode(&read_all(file, &path)?, &path)?;
        let names_itself = !matches!(&job.kind, Kind::Lsf { name } if !name.ends_with(&self.id));
        match job.id == self.id && names_itself && host::is_random_id(&job.lease) {
            true => Ok(Some((job, uid))),
            false => Err(Error::bad_input(format!("{path:?} belongs to another record"))),
        }
    }

    /// One of its leases: the owner's, or a run's.
    pub fn watch(&self, lease: &str) -> Watcher {
        Watcher::new(self.path.join(lease))
    }

    /// Tells the owner and the job why they are being ended. The first reason stands.
    pub fn stop(&self, reason: Reason) -> Result<()> {
        record::write_new(&self.path.join("stop.json"), &Stop { reason }).map(drop)
    }

    pub fn stopped(&self) -> Option<Reason> {
        record::read::<Stop>(&self.path.join("stop.json")).ok()?.map(|stop| stop.reason)
    }

    /// How long ago it was stopped, by the server's clock.
    pub fn stopped_for(&self) -> Option<Duration> {
        let then = fs::metadata(self.path.join("stop.json")).ok()?.modified().ok()?;
        sys::clock::server_now(&self.path).ok()?.duration_since(then).ok()
    }

    /// Says that no job is left, and removes the command, which may hold secrets. Logs stay for `prune`.
    pub fn close(&self) -> Result<()> {
        for name in ["command.json", "stdin"] {
            let _ = fs::remove_file(self.path.join(name));
        }
        // An empty file fits on a full disk.
        let path = self.path.join("closed");
        atomic::write_new(&path, b"", Access::Shared).map(drop).on("write", &path)
    }

    pub fn is_closed(&self) -> bool {
        self.path.join("closed").exists()
    }

    pub fn remove(&self) -> Result<()> {
        sys::remove::tree(&self.path).on("remove", &self.path)
    }
}

/// Something under `jobs/` that nothing needs any more, except people who want its logs.
#[derive(Clone, Debug)]
pub struct Finished {
    pub path: PathBuf,
    /// By the server's clock.
    pub changed: SystemTime,
}

/// For `prune`. `now` is the server's time.
pub fn finished(root: &Root, now: SystemTime) -> Result<Vec<Finished>> {
    let mut found = Vec::new();
    for record in Record::all(root)? {
        let stamp = |path: &Path| path.symlink_metadata().and_then(|found| found.modified()).ok();
        // A live lease's directory is stamped at each renewal.
        let Ok(names) = dir::list(&record.path) else {
            log::debug!("{:?} cannot be listed, so its job may still run", record.path);
            continue;
        };
        let stamps = names.iter().filter_map(|name| stamp(&record.path.join(name)));
        let Some(changed) = stamps.max().or_else(|| stamp(&record.path)) else { continue };
        let is_abandoned = now.duration_since(changed).is_ok_and(|idle| idle >= ABANDONED_AFTER);
        // An owner that died before its `job.json` left no more than this; anything else is somebody's own.
        let is_stub = || names.iter().all(|name| atomic::is_temp(name) || host::is_random_id(&name.to_string_lossy()));
        if record.is_closed() || (is_abandoned && record.job().is_ok_and(|job| job.is_some() || is_stub())) {
            found.push(Finished { path: record.path, changed });
        }
    }
    found.extend(polls::stale(root, now));
    Ok(found)
}

/// Opens a file that only its owner can change, and says who that is.
fn open_guarded(path: &Path) -> Result<Option<(File, u32)>> {
    let refuse = |why: &str| Err(Error::bad_input(format!("{path:?} cannot be trusted: {why}")));
    // Opening a named pipe would hang.
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return refuse("it is not a plain file");
    }
    let Some(file) = dir::open_fresh(path).on("read", path)? else { return Ok(None) };
    match file.metadata().on("read", path)? {
        found if found.mode() & 0o022 != 0 => refuse("other users can change it"),
        found => Ok(Some((file, found.uid()))),
    }
}

/// Opens a file that only we can have written.
fn open_own(path: &Path) -> Result<Option<File>> {
    match open_guarded(path)? {
        Some((_, uid)) if uid != host::uid() => {
            Err(Error::bad_input(format!("{path:?} cannot be trusted: it belongs to user {uid}, not {}", host::uid()))
                .hint("submit as a user who has one id on all hosts; NFS usually stores root's files as nobody's"))
        }
        opened => Ok(opened.map(|(file, _)| file)),
    }
}

fn read_all(mut file: File, path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).on("read", path)?;
    Ok(bytes)
}

fn read_own<T: Format + serde::de::DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    open_own(path)?.map(|file| Ok(versioned::decode(&read_all(file, path)?, path)?)).transpose()
}

/// Writes a record of ours unless there is one, and says whether it did.
fn write_own<T: Format + Serialize>(path: &Path, record: &T) -> Result<bool> {
    atomic::write_new(path, &versioned::encode(record), OWN).on(&format!("write the {}", T::NAME), path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prune_is_offered_closed_and_abandoned_records_but_no_live_one() {
        let dir = tempfile::tempdir().unwrap();
        let root = Root::at(dir.path()).unwrap();
        let new = || Owned::for_lsf(&root, Duration::from_secs(300), |id| format!("sy-{id}")).unwrap();
        let (closed, _live) = (new(), new());
        closed.record().close().unwrap();
        let offered = |later| finished(&root, SystemTime::now() + later).unwrap();
        let paths: Vec<PathBuf> = offered(ABANDONED_AFTER / 2).into_iter().map(|found| found.path).collect();
        assert_eq!(paths, [closed.record().path()]);
        assert_eq!(offered(ABANDONED_AFTER * 2).len(), 2);
    }
}
