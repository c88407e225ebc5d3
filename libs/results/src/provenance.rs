//! What a plan or a result belongs to: one build of one job, on one commit. Every check of that is decided here.

use common::ci::Job;
use common::revision::Revision;
use common::settings::BuildId;
use common::{Error, Result};
use plan::Plan;

use crate::journal::Run;
use crate::verdict::facts::Recorded;

#[derive(Clone, Copy)]
pub struct Provenance<'a> {
    pub build: Option<&'a BuildId>,
    pub revision: &'a Revision,
}

impl Provenance<'_> {
    /// What `other` belongs to, as in "the results of ...", if it must not pass for ours. Another job may share our
    /// build, but another build of our job never does.
    pub fn conflict(self, other: Provenance) -> Option<String> {
        let builds = self.build.zip(other.build).filter(|(own, other)| own.job == other.job && own != other);
        match builds {
            Some((_, other)) => Some(format!("the build {other}")),
            None => self
                .revision
                .differs_from(other.revision)
                .then(|| format!("the commit {}", other.revision.short_commit())),
        }
    }

    pub fn conflict_with_plan(self, plan: &Plan) -> Option<String> {
        self.conflict(Provenance { build: plan.build.as_ref(), revision: &plan.revision })
    }
}

/// Fails with 65 unless `plan` is of the sources `here`: a verdict is of one commit.
pub fn require_commit_of(plan: &Plan, here: &Revision) -> Result<()> {
    if !here.differs_from(&plan.revision) {
        return Ok(());
    }
    let [planned, here] = [&plan.revision, here].map(|it| it.commit.as_deref().unwrap_or_default());
    Err(Error::bad_input(format!("the plan is of the commit {planned}, but this is the commit {here}")).hint(format!(
        "run `shard-plan make` again, or check out the plan's commit; in a checkout of another repository, set \
         SHARDYARD_COMMIT={}",
        common::escape::shell(planned)
    )))
}

/// Why the results of `recorded` do not count for `plan`, as a clause. Machines' build directories may be copied over
/// one another.
pub fn why_void(recorded: &Recorded, plan: &Plan) -> Option<String> {
    let (run, planned) = (&recorded.run, Provenance { build: plan.build.as_ref(), revision: &plan.revision });
    let elsewhere =
        || run.revision.differs_from(&plan.revision).then(|| format!("the commit {}", run.revision.short_commit()));
    match planned.conflict(Provenance { build: run.build.as_ref(), revision: &run.plan_revision }).or_else(elsewhere) {
        Some(other) => Some(format!("the results of {other} do not count")),
        None => recorded
            .overtaken_by
            .as_ref()
            .map(|need| format!("a run that began before {need} had ended does not count")),
    }
}

/// Whether `later` stands for `earlier`, a run of the same shard and round. Another CI job may have other settings, so
/// its run, like one of another command, says nothing about the first's failures.
pub fn replaces(later: &Run, earlier: &Run) -> bool {
    let is_retry = |(own, other): (&Job, &Job)| {
        own.is_retry_of(other, later.attempt > earlier.attempt) && later.command == earlier.command
    };
    later.rank() > earlier.rank() && later.job.as_ref().zip(earlier.job.as_ref()).is_none_or(is_retry)
}

/// What a build is of. Its plans agree, where they know it.
pub fn revision_of(plans: &[Plan]) -> Option<&Revision> {
    plans.iter().find(|plan| plan.revision.commit.is_some()).or(plans.first()).map(|plan| &plan.revision)
}
