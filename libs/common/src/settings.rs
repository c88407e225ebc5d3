//! The `SHARDYARD_*` settings that several programs read.

use std::cmp::Ordering;
use std::fmt::{self, Display};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, ci, names, units};

/// Long enough for a lock to outlast an NFS server's restart.
const DEFAULT_LEASE: Duration = Duration::from_secs(300);
const SHORTEST_LEASE: Duration = Duration::from_millis(100);

static COUNTED_ATTEMPT: OnceLock<u32> = OnceLock::new();

/// A variable's text. An empty one counts as unset, since CI systems cannot always unset one.
pub fn var(name: &str) -> Option<String> {
    path(name).map(|value| value.to_string_lossy().into_owned())
}

pub fn path(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// A variable read by `parse`; a bad value is wrong usage.
pub fn parsed<T, E: Display>(name: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<Option<T>> {
    var(name).map(|text| parse(&text).map_err(|why| Error::usage(format!("{name}={text:?}: {why}")))).transpose()
}

/// How long silence means death: `--lease`, else `SHARDYARD_LEASE`, else five minutes.
pub fn lease(flag: Option<Duration>) -> Result<Duration> {
    let set = if flag.is_some() { flag } else { parsed("SHARDYARD_LEASE", units::parse_duration)? };
    match set.unwrap_or(DEFAULT_LEASE) {
        lease if lease < SHORTEST_LEASE => Err(Error::usage("a lease must last at least 0.1s")),
        lease => Ok(lease),
    }
}

/// Set in all that `shard-plan test` starts. Its value is the name of the history that CI keeps for the project.
pub const DESK: &str = "SHARDYARD_DESK";

/// Whether this is part of a `shard-plan test`, which is no build of any CI system's.
pub fn is_at_desk() -> bool {
    path(DESK).is_some()
}

pub fn ci() -> ci::Facts {
    if is_at_desk() { ci::Facts::default() } else { ci::facts(var) }
}

/// Which of the build's jobs this is, if a CI system says.
pub fn ci_job() -> Option<ci::Job> {
    let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    ci::Job::of(&std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect()).filter(|_| !is_at_desk())
}

/// Which pipeline: `SHARDYARD_JOB`, else the CI system's.
pub fn job() -> Option<String> {
    var("SHARDYARD_JOB").or_else(|| ci().job)
}

/// Which try at this build, from 1: `SHARDYARD_ATTEMPT`, else the CI system's.
pub fn attempt() -> Result<u32> {
    Ok(parsed("SHARDYARD_ATTEMPT", str::parse)?
        .or_else(|| ci().attempt)
        .or(COUNTED_ATTEMPT.get().copied())
        .unwrap_or(1))
}

/// For a CI system that does not say.
pub fn set_counted_attempt(attempt: u32) {
    COUNTED_ATTEMPT.get_or_init(|| attempt);
}

/// The build that we are part of, if it is known. A build with no job belongs to the job `default`.
pub fn build() -> Option<BuildId> {
    let build = var("SHARDYARD_BUILD").or_else(|| ci().build)?;
    Some(BuildId { job: job().unwrap_or_else(|| "default".to_owned()), build })
}

/// One run of one pipeline. Both parts are any text.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BuildId {
    pub job: String,
    pub build: String,
}

impl BuildId {
    /// `<job>/<build>`, safe to join to a directory.
    pub fn relative_dir(&self) -> PathBuf {
        [names::component(&self.job), names::component(&self.build)].iter().collect()
    }
}

impl Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} #{}", self.job, self.build)
    }
}

/// Orders two builds by number, if both are numbers of any length.
pub fn compare_numbered(a: &str, b: &str) -> Option<Ordering> {
    fn number(text: &str) -> Option<(usize, &str)> {
        let digits = text.trim_start_matches('0');
        (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())).then_some((digits.len(), digits))
    }
    Some(number(a)?.cmp(&number(b)?))
}
