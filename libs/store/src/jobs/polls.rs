//! Where the waiters of one user on one machine share what the scheduler said: `<key>.json`, and `<key>.<period>` for a claim.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use common::versioned::{self, Format};
use common::{IoContext, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sys::atomic::{self, Access};
use sys::dir;

use super::guarded::{OWN, read_own};
use super::job_record::DIR;
use crate::Root;

const UNUSED_AFTER: Duration = Duration::from_secs(86_400);

pub struct Polls {
    root: Root,
    key: String,
}

fn relative() -> PathBuf {
    Path::new(DIR).join("polls")
}

impl Polls {
    /// `key` has the form of a random id.
    pub fn new(root: &Root, key: &str) -> Self {
        Self { root: root.clone(), key: key.to_owned() }
    }

    fn path(&self, ending: impl std::fmt::Display) -> PathBuf {
        self.root.path().join(relative()).join(format!("{}.{ending}", self.key))
    }

    /// Whether we are the first to claim this period.
    pub fn claim(&self, period: u64) -> Result<bool> {
        let (dir, path) = (self.root.create_dir(relative())?, self.path(period));
        match atomic::create(&path, Access::Shared) {
            Err(why) if why.kind() == io::ErrorKind::AlreadyExists => return Ok(false),
            created => drop(created.on("create", &path)?),
        }
        // The one before stays, for a waiter that read the clock just before this period began.
        let number = |name: &str| name.strip_prefix(&self.key)?.strip_prefix('.')?.parse::<u64>().ok();
        let claimed = dir::list(&dir).unwrap_or_default().into_iter().filter_map(|name| number(name.to_str()?));
        for old in claimed.filter(|old| old.saturating_add(1) < period) {
            let _ = fs::remove_file(self.path(old));
        }
        Ok(true)
    }

    pub fn read<T: Format + DeserializeOwned>(&self) -> Option<T> {
        read_own(&self.path("json")).ok()?
    }

    pub fn write<T: Format + Serialize>(&self, answer: &T) -> Result<()> {
        let path = self.path("json");
        atomic::write(&path, &versioned::encode(answer), OWN).on("write", &path)
    }
}

/// The files that nobody has used for a day, and when each last changed.
pub(super) fn stale(root: &Root, now: SystemTime) -> Vec<(PathBuf, SystemTime)> {
    let dir = root.path().join(relative());
    let stale = |name: std::ffi::OsString| {
        name.to_str()?.split_once('.').filter(|(key, _)| sys::host::is_random_id(key))?;
        let path = dir.join(name);
        let changed = path.symlink_metadata().ok()?.modified().ok()?;
        (now.duration_since(changed).ok()? >= UNUSED_AFTER).then_some((path, changed))
    };
    let names = if sys::remove::is_own_dir(&dir).unwrap_or(false) { dir::list(&dir).ok() } else { None };
    names.into_iter().flatten().filter_map(stale).collect()
}
