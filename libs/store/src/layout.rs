//! The root's layout. No other file names a directory of the root.
//!
//! ```text
//! builds/<job>/<build>/              plans and results
//! artifacts/ci_runs/<job>/<build>/   packages for boards
//! cache/, images/, agents/           a directory for each entry
//! timings/                           histories of times, and records of outcomes and of metrics
//! reuse/<name>+<digest>/             the inputs that a stage's tasks, or a command, passed and failed on
//! watching/<host>/                   in a user's own root: the digests of large files, and what tasks have made
//! jobs/                              the records of a scheduler's jobs
//! locks/<path>.lease                 who uses what lies at <path>
//! ended-builds.json                  the builds that `status` need not read again
//! retention.toml                     what `prune` keeps
//! ```

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use common::names;
use serde::Serialize;

pub const BUILDS: &str = "builds";
const ARTIFACTS: &str = "artifacts";
pub const PACKAGES: &str = "artifacts/ci_runs";
pub const CACHE: &str = "cache";
pub const IMAGES: &str = "images";
pub const AGENTS: &str = "agents";
pub const HISTORIES: &str = "timings";
pub const REUSE: &str = "reuse";
pub const JOBS: &str = "jobs";
const LOCKS: &str = "locks";
const TURNS_AT_COMMANDS: &str = "commands";
const TURNS_AT_TAGS: &str = "tags";
/// Below `locks/`, the directories of the locks that guard no path. The last caller to leave removes each.
pub const TURNS: [&str; 2] = [TURNS_AT_COMMANDS, TURNS_AT_TAGS];
pub const ENDED_BUILDS: &str = "ended-builds.json";
pub const RETENTION_POLICY: &str = "retention.toml";

/// What a task does with these, through our own programs, is none of its inputs.
pub const UNWATCHED: [&str; 5] = [CACHE, IMAGES, JOBS, LOCKS, REUSE];

/// Where a build's directory keeps its own locks and leases.
pub const LOCKS_IN_A_BUILD: &str = ".locks";
/// The directories among a build's packages.
pub const FINISHED: &str = "finished";
pub const STAGED: &str = "staged";
pub const ZIPS: &str = "zips";
/// Ends the name of a cache entry that was set aside.
pub const DAMAGED: &str = ".damaged";
/// A lock keeps its state in a directory with this extension.
const LOCK_STATE: &str = "lease";

/// Directories outside every [`Tree`], and how many levels down in them temporary files can be.
pub const TEMPORARIES_IN_THE_ROOT: [(&str, usize); 5] =
    [("", 1), (ARTIFACTS, 1), (HISTORIES, 3), (JOBS, 2), (LOCKS, 4)];
/// The same, among a build's packages.
pub const TEMPORARIES_IN_PACKAGES: [(&str, usize); 4] = [("", 1), (FINISHED, 1), (STAGED, 3), (ZIPS, 2)];

/// A part of the root whose items are kept for a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tree {
    Builds,
    Artifacts,
    Images,
    Cache,
    Agents,
    Reuse,
}

impl Tree {
    pub const ALL: [Self; 6] = [Self::Builds, Self::Artifacts, Self::Images, Self::Cache, Self::Agents, Self::Reuse];

    pub fn name(self) -> &'static str {
        match self {
            Self::Builds => BUILDS,
            Self::Artifacts => ARTIFACTS,
            Self::Images => IMAGES,
            Self::Cache => CACHE,
            Self::Agents => AGENTS,
            Self::Reuse => REUSE,
        }
    }

    /// Whether its entries can be made again, so that a limit on size may take them.
    pub fn is_cache(self) -> bool {
        matches!(self, Self::Images | Self::Cache | Self::Agents)
    }

    /// Whether its entries come in series, whose newest are kept.
    pub fn has_series(self) -> bool {
        matches!(self, Self::Builds | Self::Artifacts | Self::Images)
    }

    /// Where it lies below the root, and how many levels further down its items are.
    pub fn place(self) -> (&'static str, usize) {
        match self {
            Self::Builds => (BUILDS, 2),
            Self::Artifacts => (PACKAGES, 2),
            Self::Images | Self::Cache | Self::Agents | Self::Reuse => (self.name(), 1),
        }
    }

    /// Whether one of its items would lie at `path`, from the root.
    pub fn is_item_path(self, path: &Path) -> bool {
        let (top, levels) = self.place();
        path.strip_prefix(top).is_ok_and(|below| below.iter().count() == levels)
    }

    /// Whether an item of it can have this name.
    pub fn is_item_name(self, name: &str) -> bool {
        if self == Self::Reuse {
            let is_digest = |end: &str| end.len() == 16 && end.bytes().all(|byte| byte.is_ascii_hexdigit());
            return name.rsplit_once('+').is_some_and(|(_, end)| is_digest(end));
        }
        !self.is_cache() || (name.contains('+') && names::is_component(name.trim_end_matches(DAMAGED)))
    }
}

impl Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Tree {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let unknown = || format!("{name:?} is not one of {}", Self::ALL.map(Self::name).join(", "));
        Self::ALL.into_iter().find(|tree| tree.name() == name).ok_or_else(unknown)
    }
}

/// The job and the build that a path in `builds` or `artifacts` belongs to, by their directories' names.
pub fn job_and_build(path: &Path) -> Option<(&str, &str)> {
    Some((path.parent()?.file_name()?.to_str()?, path.file_name()?.to_str()?))
}

/// The directory of a build's plans and results, from the root.
pub fn build_dir(job: &str, build: &str) -> PathBuf {
    Path::new(BUILDS).join(job).join(build)
}

/// The directory of a stage's record of passes, from the root.
pub fn passes_dir(history: &str, platform: &str, stage: &str) -> PathBuf {
    let digest = common::digest::of([history, platform, stage].join("\0").as_bytes());
    Path::new(REUSE).join(format!("{:.60}.{stage:.60}+{digest:.16}", names::component(history)))
}

/// The same of a remembered command. `digest` tells it from all others.
pub fn runs_dir(program: &str, digest: &str) -> PathBuf {
    Path::new(REUSE).join(format!("run.{:.60}+{digest:.16}", names::component(program)))
}

/// What the lock is of at which the callers of a remembered command take turns.
pub fn turn_at_a_command(digest: &str) -> PathBuf {
    Path::new(TURNS_AT_COMMANDS).join(digest)
}

/// The same, for those who build or move an image's tag. `name` says which tag, and on which engine.
pub fn turn_at_a_tag(name: &str) -> PathBuf {
    Path::new(TURNS_AT_TAGS).join(names::component(name))
}

/// Whether one of those two can give `path`.
pub fn is_turn(path: &Path) -> bool {
    let name_in = |dir| path.strip_prefix(dir).ok().and_then(Path::to_str);
    let is_digest = |name: &str| name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    name_in(TURNS_AT_COMMANDS).is_some_and(is_digest) || name_in(TURNS_AT_TAGS).is_some_and(names::is_component)
}

/// What the lock is of at which the `shard-plan test` commands of one checkout take turns.
pub fn turn_at_a_desk(digest: &str) -> PathBuf {
    Path::new("desks").join(digest)
}

pub fn watching_dir(host: &str) -> PathBuf {
    Path::new("watching").join(names::component(host))
}

/// The lock of what lies at `path`. Both are paths from the root.
pub fn lock_of(path: &Path) -> PathBuf {
    Path::new(LOCKS).join(path)
}

/// Where that lock keeps its state.
pub fn lock_state_of(path: &Path) -> PathBuf {
    lock_of(path).with_added_extension(LOCK_STATE)
}

pub fn is_lock_state(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == LOCK_STATE)
}

/// The inverse of [`lock_state_of`].
pub fn locked_by(state: &Path) -> Option<PathBuf> {
    Some(state.strip_prefix(LOCKS).ok()?.to_str()?.strip_suffix(LOCK_STATE)?.strip_suffix('.')?.into())
}

/// Whether the programs keep their own files at `path`, from the root. Inside a build's directory and an agent's, users
/// may put what they like.
pub fn is_reserved(path: &Path) -> bool {
    match path.iter().next().and_then(|top| top.to_str()) {
        Some(BUILDS | AGENTS) => path.iter().count() <= 3,
        Some(top) => [ARTIFACTS, CACHE, IMAGES, JOBS, LOCKS, HISTORIES, REUSE].contains(&top),
        None => false,
    }
}
