//! One record: whose job it is, and whether it has been stopped or closed.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use common::settings::BuildId;
use common::versioned::{self, Format};
use common::{Error, IoContext, Result};
use lease::Watcher;
use serde::{Deserialize, Serialize};
use sys::atomic::{self, Access};
use sys::process::Identity;
use sys::{dir, host};

use super::guarded::{open_guarded, read_all};
use crate::{Root, record};

pub(super) const DIR: &str = crate::layout::JOBS;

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
#[serde(try_from = "StoredKind", into = "StoredKind")]
pub enum Kind {
    /// `scheduler` is a key such as `lsf`.
    Scheduled {
        scheduler: String,
        name: String,
    },
    Tree {
        shard: String,
    },
}

impl Kind {
    pub fn scheduler(&self) -> Option<&str> {
        match self {
            Self::Scheduled { scheduler, .. } => Some(scheduler),
            Self::Tree { .. } => None,
        }
    }
}

/// `{"tree": {"shard": ...}}`, or a scheduler's key with `{"name": ...}`.
type StoredKind = BTreeMap<String, KindFields>;
const TREE_KEY: &str = "tree";

#[derive(Serialize, Deserialize)]
struct KindFields {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shard: Option<String>,
}

impl From<Kind> for StoredKind {
    fn from(kind: Kind) -> Self {
        Self::from([match kind {
            Kind::Scheduled { scheduler, name } => (scheduler, KindFields { name: Some(name), shard: None }),
            Kind::Tree { shard } => (TREE_KEY.to_owned(), KindFields { name: None, shard: Some(shard) }),
        }])
    }
}

impl TryFrom<StoredKind> for Kind {
    type Error = &'static str;

    fn try_from(mut stored: StoredKind) -> Result<Self, Self::Error> {
        match stored.pop_first().filter(|_| stored.is_empty()) {
            Some((key, KindFields { shard: Some(shard), .. })) if key == TREE_KEY => Ok(Self::Tree { shard }),
            Some((key, KindFields { name: Some(name), .. })) if key != TREE_KEY => {
                Ok(Self::Scheduled { scheduler: key, name })
            }
            _ => Err("the kind of job is neither a scheduler's nor a tree"),
        }
    }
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
    pub(super) path: PathBuf,
    pub(super) id: String,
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
        let names_itself = !matches!(&job.kind, Kind::Scheduled { name, .. } if !name.ends_with(&self.id));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_stored_under_its_schedulers_key() {
        let scheduled = |key: &str| Kind::Scheduled { scheduler: key.into(), name: "sy-a".into() };
        for (kind, text) in [
            (scheduled("lsf"), r#"{"lsf":{"name":"sy-a"}}"#),
            (scheduled("other"), r#"{"other":{"name":"sy-a"}}"#),
            (Kind::Tree { shard: "sim-1".into() }, r#"{"tree":{"shard":"sim-1"}}"#),
        ] {
            assert_eq!(serde_json::to_string(&kind).unwrap(), text);
            assert_eq!(serde_json::from_str::<Kind>(text).unwrap(), kind);
        }
        for bad in
            ["{}", r#"{"tree":{"name":"a"}}"#, r#"{"lsf":{"shard":"a"}}"#, r#"{"a":{"name":"a"},"b":{"name":"a"}}"#]
        {
            assert!(serde_json::from_str::<Kind>(bad).is_err(), "{bad}");
        }
    }
}
