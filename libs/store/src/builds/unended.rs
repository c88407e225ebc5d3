//! Finds the builds under a root that have not ended, among thousands that have.
//!
//! No build says that it has ended, and a `run` or `rerun` of any release can make it go on. But each of those takes the
//! lock that keeps `prune` away, which leaves a stamp. So a build that was found ended is remembered with its stamp, and
//! is read again only when that has changed. The memory is a mere cache, which anyone may replace or remove.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use common::settings::BuildId;
use common::versioned::Format;
use common::{IoContext, Result};
use results::journal::Cancellation;
use results::verdict::{BuildProgress, Facts};
use serde::{Deserialize, Serialize};
use sys::pool;

use super::dir::BuildDir;
use crate::layout::{self, BUILDS, ENDED_BUILDS};
use crate::{Root, record};

/// By each build's path from the root, its stamp.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct EndedBuilds {
    stamps: BTreeMap<String, String>,
}

impl Format for EndedBuilds {
    const NAME: &'static str = "list of ended builds";
    const VERSION: u32 = 1;
}

pub struct Unended {
    /// The names that users gave it, or else those of its directories.
    pub id: BuildId,
    /// With which of its runs seem alive.
    pub facts: Facts,
}

enum Found {
    /// With its stamp, unless it is in use.
    Ended(Option<String>),
    Unended(Box<Unended>),
    Unplanned,
}

/// A job or a build that cannot be read is passed over, with a warning.
pub fn find(root: &Root) -> Result<Vec<Unended>> {
    let (threads, memory) = (pool::threads_for(root.path()), root.path().join(ENDED_BUILDS));
    let remembered = record::read::<EndedBuilds>(&memory).ok().flatten().unwrap_or_default();
    let (jobs, mut paths) = (record::visible_names(&root.path().join(BUILDS))?, Vec::new());
    for (job, builds) in jobs.iter().zip(pool::map(&jobs, threads, |job| builds_of(root, job))) {
        paths.extend(builds.inspect_err(|why| log::warn!("the job {job} is left out: {why}")).unwrap_or_default());
    }
    let name = |path: &Path| path.to_string_lossy().into_owned();
    let found = pool::map(&paths, threads, |path| look(root, path, remembered.stamps.get(&name(path))));
    let (mut ended, mut unended) = (EndedBuilds::default(), Vec::new());
    for (path, found) in paths.iter().zip(found) {
        match found {
            Ok(Found::Ended(stamp)) => ended.stamps.extend(stamp.map(|stamp| (name(path), stamp))),
            Ok(Found::Unended(build)) => unended.push(*build),
            Ok(Found::Unplanned) => {}
            Err(why) => log::warn!("{} is left out: {why}", path.display()),
        }
    }
    if ended != remembered {
        record::write(&memory, &ended).unwrap_or_else(|why| log::debug!("{why}"));
    }
    Ok(unended)
}

fn builds_of(root: &Root, job: &str) -> Result<Vec<PathBuf>> {
    let dir = root.path().join(BUILDS).join(job);
    let builds = if sys::dir::is_dir(&dir).on("look at", &dir)? { record::visible_names(&dir)? } else { Vec::new() };
    Ok(builds.iter().map(|build| layout::build_dir(job, build)).collect())
}

fn look(root: &Root, path: &Path, remembered: Option<&String>) -> Result<Found> {
    // The stamp first, so that whatever changes while we read also changes it.
    let (stamp, build) = (stamp(root, path), BuildDir::at(&root.path().join(path)));
    if (stamp.is_some() && stamp.as_ref() == remembered) || has_every_shard_ended(&build) == Some(true) {
        return Ok(Found::Ended(stamp));
    }
    let plans = if sys::dir::is_dir(build.path()).on("look at", build.path())? { build.plans()? } else { Vec::new() };
    if plans.is_empty() {
        return Ok(Found::Unplanned);
    }
    let facts = build.facts_to_show(plans, |_| true)?;
    if BuildProgress::of(&facts)?.has_ended() {
        return Ok(Found::Ended(stamp));
    }
    let (job, number) = layout::job_and_build(path).unwrap_or_default();
    let mut ids = facts.plans.iter().filter_map(|plan| plan.build.clone());
    let id = ids.find(|id| path.ends_with(id.relative_dir()));
    let id = id.unwrap_or_else(|| BuildId { job: job.to_owned(), build: number.to_owned() });
    Ok(Found::Unended(Box::new(Unended { id, facts })))
}

impl BuildDir {
    pub fn has_ended(&self) -> Result<bool> {
        Ok(has_every_shard_ended(self) == Some(true) || BuildProgress::of(&self.facts()?)?.has_ended())
    }

    /// For a build that nobody will go on with, so that it is not shown as running.
    pub fn cancel_if_unended(&self, reason: &str) -> Result<()> {
        if self.has_ended()? {
            return Ok(());
        }
        let (id, reason) = (sys::host::random_id(), reason.to_owned());
        self.cancel(&Cancellation { id, platform: None, reason, cause: None, attempt: 1 })
    }
}

/// Changes whenever the build is replaced or used; `None` while it is in use, and in doubt.
fn stamp(root: &Root, path: &Path) -> Option<String> {
    // Opening, unlike `stat`, makes an NFS client ask the server.
    let of = |dir: &Path| {
        let found = File::open(dir)?.metadata()?;
        std::io::Result::Ok(format!("{}.{}.{}", found.ino(), found.ctime(), found.ctime_nsec()))
    };
    let (own, lock) = (of(&root.path().join(path)).ok()?, root.path().join(layout::lock_state_of(path)));
    match of(&lock) {
        Err(why) => sys::dir::is_absent(&why).then_some(own),
        Ok(of_lock) => {
            let has_user = record::visible_names(&lock).ok()?.iter().any(|name| sys::host::is_random_id(name));
            (!has_user).then(|| format!("{own} {of_lock}"))
        }
    }
}

/// The common way to have ended, which shows without reading any test: every platform has its plan, `run` has ended
/// every shard, and there was no rerun. Any other answer than `Some(true)` says nothing.
fn has_every_shard_ended(build: &BuildDir) -> Option<bool> {
    if sys::dir::find(&build.path().join("reruns")).ok()?.is_some() {
        return Some(false);
    }
    let lists = build.names("shards").ok()?;
    for shard in lists.iter().map(|list| list.strip_suffix(".txt")) {
        let runs = build.records_of(shard?).ok()?;
        if runs.is_empty() || runs.iter().any(|run| run.end.is_none() || run.shard.as_deref() != shard) {
            return Some(false);
        }
    }
    let plans = build.plan_heads()?;
    let mut expected = plans.iter().flat_map(|plan| &plan.platforms);
    let is_planned = expected.all(|platform| plans.iter().any(|plan| plan.platform == *platform));
    Some(is_planned && !lists.is_empty() && !plans.is_empty())
}
