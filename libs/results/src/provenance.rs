//! What a plan or a result belongs to: one build of one job, on one commit. Every check of that is decided here.

use common::names::Name;
use common::revision::Revision;
use common::settings::BuildId;
use common::{Error, Result};
use plan::{Plan, Rerun};

use crate::journal::Run;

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

    /// What `plans` belong to, if a `make` of `platforms` must not adopt them. A platform may be another repository's.
    pub fn conflict_with_plans(self, plans: &[Plan], reruns: &[Rerun], platforms: &[Name]) -> Option<String> {
        let current = newest(plans, reruns, |_| true)?;
        let is_unrelated =
            |plan: &Plan| self.revision.has_other_origin(&plan.revision) && !platforms.contains(&plan.platform);
        plans.iter().find_map(|plan| {
            let is_rerun = reruns.iter().any(|rerun| rerun.revision.commit.is_some());
            let revision = match is_unrelated(plan) {
                true => self.revision,
                false if is_rerun => current,
                false => &plan.revision,
            };
            self.conflict(Provenance { build: plan.build.as_ref(), revision })
        })
    }

    /// Whether tests that are `expected` on one commit may run here: an error if not, and a warning if it is doubtful.
    pub fn may_run(self, expected: &Revision) -> Result<Option<String>> {
        if !self.revision.differs_from(expected) {
            return Ok(None);
        }
        let [planned, here] = [expected, self.revision].map(|it| it.commit.as_deref().unwrap_or_default());
        let message = format!("the plan is of the commit {planned}, but this is the commit {here}");
        match self.build {
            _ if self.revision.has_other_origin(expected) => Ok(Some(format!("{message}, of another origin"))),
            None => Ok(Some(message)),
            Some(_) => Err(Error::bad_input(message).hint(format!(
                "check out the plan's commit; after a fix, run `shard-plan rerun` here first; or, to overrule this, \
                 set SHARDYARD_COMMIT={}",
                common::escape::shell(planned)
            ))),
        }
    }
}

/// What `run` is a result of, if that is not `plan`: machines' build directories may be copied over one another.
pub fn conflict_of_run(run: &Run, plan: &Plan) -> Option<String> {
    let planned = Provenance { build: plan.build.as_ref(), revision: &plan.revision };
    planned.conflict(Provenance { build: run.build.as_ref(), revision: &run.plan_revision })
}

/// What `stage` is to run on: what its last rerun was asked on, or else the plan's.
pub fn expected<'a>(plan: &'a Plan, stage: &Name, reruns: &'a [Rerun]) -> &'a Revision {
    let last = reruns.iter().filter(|it| it.stage == *stage).max_by_key(|it| it.round);
    last.map_or(&plan.revision, |it| &it.revision)
}

/// What the chosen platforms have come to: the last known commit that a rerun was asked on, or else the first plan's.
pub fn newest<'a>(plans: &'a [Plan], reruns: &'a [Rerun], is_chosen: impl Fn(&Name) -> bool) -> Option<&'a Revision> {
    let plans = || plans.iter().filter(|plan| is_chosen(&plan.platform));
    let is_theirs = |rerun: &&Rerun| plans().flat_map(|plan| &plan.stages).any(|it| it.recipe.name == rerun.stage);
    let reruns = reruns.iter().filter(|it| it.revision.commit.is_some()).filter(is_theirs);
    let planned = || plans().find(|plan| plan.revision.commit.is_some()).or(plans().next()).map(|plan| &plan.revision);
    reruns.max_by_key(|it| it.round).map(|it| &it.revision).or_else(planned)
}
