//! What earlier builds say of this build's results: whose failure it is, and what a plan may excuse.

mod quarantine;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use common::Result;
use common::revision::{RefKind, Revision};
use common::settings::BuildId;
use plan::excuses::{Excusable, Policy, Precedent};
use plan::{Plan, Stage};
use reports::fingerprint::Fingerprint;
use results::Outcome;
use serde::Serialize;

pub use self::quarantine::Quarantine;
use crate::outcomes::{Branch, Mark, Outcomes, Standing, State, TestHistory, Timeline};

/// After this many runs on the trunk with no failure, a test seems to need no quarantine.
pub const LONG_PASSING: usize = 20;

/// In the order in which a report shows them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Label {
    #[default]
    New,
    Flaky,
    Known,
}

/// Whose failure it is.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Origin {
    pub history: Label,
    /// The first commit of the present failure, and the one before it on which the test passed.
    pub since: Option<String>,
    pub last_passed: Option<String>,
    /// It is new, and the trunk's newest run of the test failed too, but not provably in the same way.
    pub trunk_fails_differently: bool,
    /// False if the trunk has no record, so that `history` tells nothing.
    #[serde(skip)]
    pub is_compared: bool,
}

/// One section of the record, as it was before one build.
pub struct Precedents<'a> {
    commit: Option<String>,
    trunk: Option<Timeline<'a>>,
    /// The build's own branch unless that is the trunk, and how many of its builds came before. It only dates failures.
    branch: Option<(Timeline<'a>, usize)>,
    is_on_side_branch: bool,
}

impl<'a> Precedents<'a> {
    /// `trunk` is the configuration's key.
    pub fn new(
        record: &'a Outcomes,
        trunk: Option<&str>,
        section: &str,
        revision: &Revision,
        build: Option<&BuildId>,
    ) -> Self {
        let branch = Branch::of(revision);
        let is_on_side_branch = branch.name.is_some() && branch.kind != RefKind::Tag && !branch.is_trunk(trunk);
        let own = is_on_side_branch.then(|| record.timeline(&branch, section)).flatten().map(|timeline| {
            let earlier = timeline.builds.iter().take_while(|it| Some(&it.id) != build).count();
            (timeline, earlier)
        });
        let trunk = record.trunk_before(trunk, section, &branch, build).filter(|it| !it.builds.is_empty());
        Self { commit: revision.commit.clone(), trunk, branch: own, is_on_side_branch }
    }

    pub fn of_stage(record: &'a Outcomes, plan: &Plan, stage: &Stage) -> Self {
        Self::new(record, plan.trunk.as_deref(), &stage.recipe.history_section(), &plan.revision, plan.build.as_ref())
    }

    fn on_trunk(&self, id: &str) -> Option<TestHistory<'_>> {
        self.trunk.as_ref()?.test(id)
    }

    /// The test's earlier runs on the build's own branch, the newest first.
    fn on_branch(&self, id: &str) -> impl Iterator<Item = (TestHistory<'_>, usize, Mark)> {
        let test = self.branch.as_ref().and_then(|(timeline, earlier)| Some((timeline.test(id)?, *earlier)));
        test.into_iter().flat_map(|(test, earlier)| newest_first(test).filter(move |(_, place, _)| *place < earlier))
    }

    pub fn origin(&self, id: &str, fingerprint: Option<&Fingerprint>) -> Origin {
        let is_same = |test: TestHistory, mark| fingerprint.is_some() && test.fingerprint(mark).as_ref() == fingerprint;
        let mut new = Origin { is_compared: self.trunk.is_some(), ..Origin::default() };
        if let Some(test) = self.on_trunk(id) {
            let standing = test.standing();
            if standing.failure.is_some_and(|mark| is_same(test, mark)) {
                let [since, last_passed] = [standing.since, standing.last_passed].map(|it| it?.commit.clone());
                return Origin { history: Label::Known, since, last_passed, ..new };
            }
            if standing.flakes.iter().any(|&mark| is_same(test, mark)) {
                return Origin { history: Label::Flaky, ..new };
            }
            new.trunk_fails_differently = standing.failure.is_some();
        }
        let mut since = self.commit.clone();
        for (test, place, mark) in self.on_branch(id).chain(self.on_trunk(id).into_iter().flat_map(newest_first)) {
            let commit = test.builds[place].commit.clone();
            match mark.outcome {
                Outcome::Failed if is_same(test, mark) => since = commit,
                Outcome::Failed => break,
                _ => return Origin { since, last_passed: commit, ..new },
            }
        }
        Origin { since, ..new }
    }

    /// Where a test that passes in this build was failing, if it was. A flaky test's pass mends nothing.
    pub fn where_failing(&self, id: &str) -> Option<&'static str> {
        self.where_failed_last(id)
            .filter(|_| self.on_trunk(id).is_none_or(|test| test.standing().state != State::Flaky))
    }

    /// Where the test's newest run failed, if it did: on the build's own branch, or on the trunk.
    pub fn where_failed_last(&self, id: &str) -> Option<&'static str> {
        let is_failure = |(_, _, mark): (_, _, Mark)| mark.outcome == Outcome::Failed;
        let on_trunk = || self.on_trunk(id).and_then(|test| newest_first(test).next());
        match self.on_branch(id).next().is_some_and(is_failure) {
            true => Some("failed on this branch"),
            false => on_trunk().is_some_and(is_failure).then_some("failed on the trunk"),
        }
    }

    pub fn runs_on_trunk(&self, id: &str) -> bool {
        self.on_trunk(id).is_some_and(TestHistory::ran_in_newest_build)
    }

    /// The trunk's runs of the test since it last failed there, if they are many.
    pub fn long_passing_runs(&self, id: &str) -> Option<usize> {
        Some(self.on_trunk(id)?.standing().runs_since_failure).filter(|&runs| runs >= LONG_PASSING)
    }

    /// What a plan is to hold for `stage`. Of the record, only the trunk's counts.
    pub fn excusable(&self, policy: &Policy, stage: &Stage) -> BTreeMap<Box<str>, Excusable> {
        let quarantine = Quarantine::new(&policy.quarantine);
        let takes_known = self.is_on_side_branch && policy.excuse.contains(&Precedent::Known);
        let takes_flaky = policy.excuse.contains(&Precedent::Flaky);
        let mut all = BTreeMap::new();
        for test in stage.shards.iter().flat_map(|shard| &shard.tests).filter(|_| stage.recipe.allows_excuses()) {
            let quarantined = [&*test.id, test.test_id()].iter().any(|id| quarantine.matching(id).next().is_some());
            let mut excusable = Excusable { quarantined, ..Excusable::default() };
            if let Some(test) = self.on_trunk(&test.id).filter(|_| takes_known || takes_flaky) {
                let Standing { failure, flakes, .. } = test.standing();
                let fingerprint = |mark| test.fingerprint(mark).map(|it| it.0);
                excusable.known.extend(failure.filter(|_| takes_known).and_then(fingerprint));
                excusable.flaky.extend(flakes.into_iter().filter(|_| takes_flaky).filter_map(fingerprint));
            }
            all.extend((excusable != Excusable::default()).then(|| (test.id.clone(), excusable)));
        }
        all
    }
}

fn newest_first(test: TestHistory<'_>) -> impl Iterator<Item = (TestHistory<'_>, usize, Mark)> {
    test.runs().rev().map(move |(place, mark)| (test, place, mark))
}

/// Writes into `plan` which failures may be excused.
pub fn allow_excuses(plan: &mut Plan, policy: &Policy, record: &Outcomes) -> Result<()> {
    if policy.excuse.is_empty() && policy.quarantine.is_empty() {
        return Ok(());
    }
    for at in 0..plan.stages.len() {
        let stage = &plan.stages[at];
        plan.stages[at].excusable = Precedents::of_stage(record, plan, stage).excusable(policy, stage);
    }
    Ok(())
}
