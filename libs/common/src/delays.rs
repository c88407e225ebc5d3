//! What makes a test's time say less about the next run: it waited, or a cache spared it work.
//!
//! A run names its directory in [`VARIABLE`]. Each of our programs that its commands call adds lines there, to a file
//! of its user and host, since machines cannot append to one file on NFS. A line that is lost costs only an estimate.

use std::fs::OpenOptions;
use std::io::Write;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sys::atomic::{self, Access};
use sys::{clock, host};

use crate::{names, settings};

pub const VARIABLE: &str = "SHARDYARD_DELAYS";
pub const FILE_PREFIX: &str = "delays.";
/// Taking a free lock is not waiting.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);

/// A line of such a file. Its version is the run record's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delay {
    /// Seconds since 1970, on its host.
    pub started: f64,
    pub seconds: f64,
    /// The worker whose test it befell, from 0, if the runner says.
    pub worker: Option<u32>,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// For this, in words.
    Wait(String),
    /// A cache served what would otherwise have been built.
    CacheHit,
}

/// Notes that we have waited for `what` since this time of [`clock::monotonic`].
pub fn note_wait(what: &str, since: Duration) {
    let waited = clock::monotonic().saturating_sub(since);
    if waited >= SHORTEST_WAIT {
        note(Kind::Wait(what.to_owned()), waited);
    }
}

pub fn note_cache_hit() {
    note(Kind::CacheHit, Duration::ZERO);
}

fn note(kind: Kind, lasted: Duration) {
    let Some(dir) = settings::path(VARIABLE) else { return };
    let started = clock::wall().saturating_sub(lasted).as_secs_f64();
    let delay = Delay { started, seconds: lasted.as_secs_f64(), worker: worker(), kind };
    let mut line = serde_json::to_vec(&delay).expect("a delay is JSON");
    line.push(b'\n');
    let path = dir.join(format!("{FILE_PREFIX}{}.{}", host::uid(), names::component(&host::name())));
    let _ = atomic::create(&path, Access::Shared);
    if let Err(why) = OpenOptions::new().append(true).open(&path).and_then(|mut file| file.write_all(&line)) {
        log::debug!("cannot write {path:?}: {why}");
    }
}

fn worker() -> Option<u32> {
    let number = |name| settings::var(name)?.trim_start_matches("gw").parse().ok();
    let in_pytest = || number("PYTEST_XDIST_WORKER").or_else(|| settings::var("PYTEST_CURRENT_TEST").map(|_| 0));
    number("SHARDYARD_WORKER").or_else(in_pytest)
}

/// The delays in a file. A torn or impossible line says nothing.
pub fn read(lines: &[u8]) -> impl Iterator<Item = Delay> {
    let delays = lines.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Delay>(line).ok());
    delays.filter(|delay| delay.seconds >= 0.0)
}
