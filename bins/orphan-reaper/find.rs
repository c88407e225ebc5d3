//! Finding the records whose work should end.

use std::collections::BTreeSet;
use std::path::Path;

use common::{Error, Result, settings};
use lease::{Sign, Watcher};
use store::Root;
use store::builds::BuildDir;
use store::jobs::{Job, Kind, Member, Reason, Record};
use sys::host;
use sys::process::Life;

use crate::orphan::Orphan;
use crate::report::Report;

pub enum Scope {
    Orphans,
    Build(Member),
}

pub struct Found {
    pub orphans: Vec<Orphan>,
    /// The keys of the schedulers for which our own user has open records, orphans or not.
    pub own_schedulers: BTreeSet<String>,
}

impl Scope {
    pub fn this_build() -> Result<Self> {
        let member = Member::current()?;
        if member.build.is_none() && member.build_dir.is_none() {
            return Err(Error::usage("--this-build needs to know the build")
                .hint("run it in a CI job, or set SHARDYARD_JOB and SHARDYARD_BUILD"));
        }
        Ok(Self::Build(member))
    }
}

pub fn find(root: &Root, scope: &Scope, report: &Report) -> Result<Found> {
    let mut open = Vec::new();
    for record in Record::all(root)?.into_iter().filter(|record| !record.is_closed()) {
        match record.job() {
            Ok(Some((job, _))) if job.kind.scheduler().is_some_and(|key| scheduler::named(key).is_none()) => {
                log::warn!(
                    "{:?} is for a scheduler that this release does not know; leaving its job alone",
                    record.path()
                );
            }
            Ok(Some((job, uid))) if is_in_reach(&job, uid) => open.push((record, job, uid)),
            Ok(_) => {}
            Err(error) => log::warn!("{error}; leaving its job alone"),
        }
    }
    if let Scope::Build(ours) = scope {
        open.retain(|(_, job, _)| is_part_of(job, ours, root.path()));
    }
    let own = open.iter().filter(|(_, _, uid)| *uid == host::uid());
    let own_schedulers = own.filter_map(|(_, job, _)| job.kind.scheduler()).map(str::to_owned).collect();

    // An owner that is known to be gone needs no watching.
    let is_watched = |job: &Job| matches!(scope, Scope::Orphans) && job.owner.life() != Life::Gone;
    let (watched, settled): (Vec<_>, Vec<_>) = open.into_iter().partition(|(_, job, _)| is_watched(job));
    let mut leases: Vec<Watcher> = watched.iter().map(|(record, job, _)| record.watch(&job.lease)).collect();
    let signs = lease::watch_all(&mut leases);
    // What seemed gone may only have been out of sight.
    Root::at(root.path())?;

    let mut orphans = Vec::new();
    for (record, job, uid) in settled {
        let reason = if matches!(scope, Scope::Orphans) { Reason::OwnerGone } else { Reason::Aborted };
        orphans.push(Orphan { lease: record.watch(&job.lease), record, job, uid, reason });
    }
    for (((record, job, uid), lease), sign) in watched.into_iter().zip(leases).zip(signs) {
        let sign = sign.unwrap_or_else(|error| {
            // Another user's record may be closed to us.
            if uid == host::uid() {
                report.fail(Error::unavailable(error.message))
            } else {
                log::debug!("{error}")
            }
            Sign::Alive
        });
        if let Some(reason) = reason(sign, record.stopped(), is_cancelled(&job, root)) {
            orphans.push(Orphan { record, job, uid, reason, lease });
        }
    }
    // An owner may have finished meanwhile.
    orphans.retain(|orphan| !orphan.record.is_closed());
    Ok(Found { orphans, own_schedulers })
}

/// Why a record's work should end, if it should. An earlier order to stop holds, even once its cancellation has lifted.
fn reason(lease: Sign, ordered: Option<Reason>, is_cancelled: bool) -> Option<Reason> {
    match (lease, ordered) {
        (_, Some(reason @ (Reason::Cancelled | Reason::Aborted))) => Some(reason),
        _ if is_cancelled => Some(Reason::Cancelled),
        (Sign::Lapsed | Sign::Gone, _) => Some(Reason::OwnerGone),
        (Sign::Alive | Sign::Suspect, _) => None,
    }
}

fn is_in_reach(job: &Job, uid: u32) -> bool {
    match &job.kind {
        Kind::Scheduled { scheduler, .. } => !is_left_to_another_reaper(scheduler),
        // A shard's own commands may call us.
        Kind::Tree { .. } => {
            job.owner.is_local() && [uid, 0].contains(&host::uid()) && !sys::process::carries(&job.lease)
        }
    }
}

/// A machine that names its own scheduler need not have the others.
fn is_left_to_another_reaper(key: &str) -> bool {
    let is_installed = || scheduler::named(key).is_some_and(|scheduler| scheduler.is_installed());
    settings::var("SHARDYARD_LSF_MODE")
        .is_some_and(|mode| mode == "local" || (mode != key && scheduler::named(&mode).is_some() && !is_installed()))
}

/// The build directory that a record names. Outside the root, its path means something only on the owner's machine.
fn named_dir(job: &Job, root: &Path) -> Option<std::path::PathBuf> {
    job.member.build_dir.as_ref().filter(|dir| dir.is_relative() || job.owner.is_local()).map(|dir| root.join(dir))
}

/// The abort of one attempt may be handled when the next has already begun.
fn is_part_of(job: &Job, ours: &Member, root: &Path) -> bool {
    let is_same_build = match &ours.build {
        Some(build) => job.member.build.as_ref() == Some(build),
        None => job.member.build.is_none() && named_dir(job, root) == ours.build_dir,
    };
    is_same_build && job.member.attempt <= ours.attempt
}

fn is_cancelled(job: &Job, root: &Root) -> bool {
    let member = &job.member;
    let dir = match (&member.build_dir, &member.build) {
        (None, Some(build)) => Some(BuildDir::under(root, build)),
        _ => named_dir(job, root.path()).map(|dir| BuildDir::at(&dir)),
    };
    dir.is_some_and(|dir| dir.is_cancelled(member.platform.as_deref(), member.attempt))
}

#[cfg(test)]
mod tests {
    use common::settings::BuildId;
    use sys::process::Identity;

    use super::*;

    #[test]
    fn a_lease_that_only_looks_old_is_no_reason() {
        assert_eq!(reason(Sign::Suspect, None, false), None);
        assert_eq!(reason(Sign::Alive, Some(Reason::OwnerGone), false), None);
        assert_eq!(reason(Sign::Lapsed, None, false), Some(Reason::OwnerGone));
        assert_eq!(reason(Sign::Alive, None, true), Some(Reason::Cancelled));
        assert_eq!(reason(Sign::Alive, Some(Reason::Aborted), false), Some(Reason::Aborted));
    }

    #[test]
    fn this_build_is_not_a_later_attempt_nor_another_machines_directory() {
        let member = |build: Option<&str>, attempt| Member {
            build: build.map(|build| BuildId { job: "soc".into(), build: build.into() }),
            build_dir: Some("/ws/shardyard-build".into()),
            platform: None,
            attempt,
        };
        let is_ours = |theirs: Member, owner: &Identity, ours: Member| {
            let kind = Kind::Tree { shard: String::new() };
            let job = Job { id: String::new(), kind, owner: owner.clone(), lease: String::new(), member: theirs };
            is_part_of(&job, &ours, Path::new("/root"))
        };
        let (here, elsewhere) = (Identity::current(), &Identity::default());
        assert!(is_ours(member(Some("7"), 1), elsewhere, member(Some("7"), 2)));
        assert!(!is_ours(member(Some("7"), 2), here, member(Some("7"), 1)));
        assert!(!is_ours(member(Some("8"), 1), here, member(Some("7"), 1)));
        assert!(is_ours(member(None, 1), here, member(None, 1)));
        assert!(!is_ours(member(None, 1), elsewhere, member(None, 1)));
    }
}
