//! The verdict as people read it.

use std::collections::HashSet;

use common::{Result, output};
use plan::config::Recipe;

use super::facts::{Facts, Recorded};
use super::measured::{TaskMetrics, metrics_of};
use super::open_runs::{self, OpenRun};
use super::progress::{BuildProgress, PlatformVerdict};
use super::status::{Reason, Status};
use super::tally::{ShardTally, TestVerdict};
use crate::journal::{Cancellation, Run, State};
use crate::{provenance, reuse};

#[derive(Debug)]
pub struct Verdict<'a> {
    pub platforms: Vec<PlatformVerdict<'a>>,
    /// In the configuration's order.
    pub shards: Vec<ShardVerdict<'a>>,
    /// The stages of plans of version 2 whose reused tests count as passed. These are in no shard.
    pub reusing: Vec<(&'a plan::Plan, &'a plan::Stage)>,
    pub metrics: Vec<TaskMetrics>,
    /// Those in force.
    pub cancellations: Vec<&'a Cancellation>,
}

#[derive(Debug)]
pub struct ShardVerdict<'a> {
    pub name: &'a str,
    pub plan: &'a plan::Plan,
    pub stage: &'a plan::Stage,
    pub recipe: &'a Recipe,
    /// As [`plan::Shard::fed_boards`].
    pub boards: &'a [String],
    pub status: Status,
    pub reason: Reason,
    /// Why it did not pass, as the end of a sentence that starts with its name; empty if it passed.
    pub why: String,
    /// Why `max_failures` has left some of its tests with no result, if it has.
    pub stopped: Option<String>,
    pub predicted: f64,
    /// How long its last run took. Tests that agents shared took no time of their own.
    pub seconds: Option<f64>,
    /// What failed outside any test, a step included.
    pub problems: Vec<String>,
    /// Whether one of them is more than an early end, which running the rest would make up for.
    pub has_failed_outside_tests: bool,
    pub tests: Vec<TestVerdict<'a>>,
    /// The runs whose results count, oldest first. A session is among those of every shard that it took from.
    pub runs: Vec<&'a Recorded>,
    /// Those of them that still run, or were killed; none once it has ended.
    pub open_runs: Vec<OpenRun<'a>>,
    /// The last round that has it.
    pub round: u32,
    /// Whether that round's work on it has begun, and whether it is over.
    pub has_begun: bool,
    pub has_ended: bool,
}

impl<'a> ShardVerdict<'a> {
    /// Those of its runs that belong to its last round.
    pub fn last_runs(&self) -> impl Iterator<Item = &'a Run> {
        self.runs.iter().map(|it| &it.run).filter(|run| run.round == self.round)
    }

    /// Whether it has begun and not ended, and whoever had it is known to be dead.
    pub fn is_dead(&self) -> bool {
        !self.open_runs.is_empty() && self.open_runs.iter().all(OpenRun::is_dead)
    }

    /// The tests that its open runs have started and not ended.
    pub fn running(&self) -> Vec<&'a str> {
        let started: HashSet<&str> = self.open_runs.iter().flat_map(OpenRun::tests_in_flight).collect();
        self.tests.iter().map(|test| &*test.planned.id).filter(|id| started.contains(id)).collect()
    }

    pub fn has_work(&self) -> bool {
        self.recipe.step.is_some() || !self.tests.is_empty()
    }
}

impl Verdict<'_> {
    pub fn has_passed(&self) -> bool {
        self.platforms.iter().all(|platform| platform.status == Status::Passed)
    }
}

pub fn judge(facts: &Facts) -> Result<Verdict<'_>> {
    let mut progress = BuildProgress::of(facts)?;
    let mut reusing = plan::stages_of(&facts.plans);
    reusing.retain(|(_, it)| !it.reuse.reused.is_empty() && !reuse::is_disowned(it, &progress.cancellations));
    let open = facts.open_runs();
    let metrics = metrics_of(&progress.shards);
    for platform in &mut progress.platforms {
        if metrics.iter().any(|task| task.fails() && task.measured.platform == **platform.name) {
            platform.status = Status::Failed;
        }
    }
    Ok(Verdict {
        metrics,
        reusing,
        platforms: std::mem::take(&mut progress.platforms),
        cancellations: std::mem::take(&mut progress.cancellations),
        shards: progress.into_shards_as_configured(facts).into_iter().map(|it| judge_shard(facts, &open, it)).collect(),
    })
}

fn judge_shard<'a>(facts: &Facts, open: &[OpenRun<'a>], tally: ShardTally<'a>) -> ShardVerdict<'a> {
    let is_own = |it: &OpenRun| !tally.round.ended && tally.last_runs().any(|run| run.id == it.recorded.run.id);
    let open_runs: Vec<OpenRun> = open.iter().copied().filter(is_own).collect();
    let stopped = tally.round.stopped.clone().filter(|_| tally.tests.iter().any(|test| test.state == State::Missing));
    let why = match (explain(facts, &tally, &open_runs), &stopped) {
        (why, Some(stopped)) if tally.status() == Status::Failed => format!("{why}, and {stopped}"),
        (why, _) => why,
    };
    let ShardTally { shard, plan, stage, recipe, reason, tests, runs, round, .. } = tally;
    ShardVerdict {
        name: &shard.name,
        plan,
        stage,
        recipe,
        boards: shard.fed_boards(recipe),
        status: reason.status(),
        reason,
        why,
        stopped,
        predicted: plan::seconds(shard.micros),
        seconds: round.seconds,
        has_failed_outside_tests: round.problems.len() > round.cuts,
        problems: round.problems,
        tests,
        runs,
        open_runs,
        round: round.number,
        has_begun: round.begun,
        has_ended: round.ended,
    }
}

fn explain(facts: &Facts, tally: &ShardTally, open_runs: &[OpenRun]) -> String {
    let life = open_runs::describe(open_runs);
    let why = match &tally.reason {
        Reason::Passed => String::new(),
        Reason::FailedOutsideTests => {
            format!("failed: {}", tally.round.problems.first().and_then(|it| it.lines().next()).unwrap_or_default())
        }
        Reason::FailedTests(count) => format!("has {}", output::count(*count, "failed test")),
        Reason::MissingResults(count) => format!("gave no result for {}", output::count(*count, "planned test")),
        Reason::DamagedJournal => "failed, and its journal is damaged".to_owned(),
        Reason::Cancelled(reason) => format!("was cancelled: {reason}"),
        Reason::FailedNeed(need) => format!("was skipped: it needs {need}, which did not pass"),
        Reason::NeverStarted => "never started".to_owned(),
        Reason::AwaitsRerun => "has not been run again yet".to_owned(),
        Reason::Outdated(need) => {
            format!("must run again, since {need}, which it needs, has ended a run after it began")
        }
        Reason::NotEnded if let Some(life) = &life => format!("did not finish: {life}"),
        Reason::NotEnded if open_runs.is_empty() => "did not finish: the rest waits for an agent".to_owned(),
        Reason::NotEnded => {
            let host = tally.runs.last().map(|it| format!(" on {}", it.run.host)).unwrap_or_default();
            format!("did not finish: it still runs, or was killed{host}")
        }
    };
    let why = match life {
        Some(life) if tally.reason != Reason::NotEnded => format!("{why}; {life}"),
        _ => why,
    };
    if tally.round.has_failed_in_another_job {
        return format!(
            "{why}; another CI job or command has run it since, but only a retry of the job that failed clears that"
        );
    }
    let has_had_it = |it: &&Recorded| {
        it.run.stage == tally.recipe.name && it.run.shard.as_ref().is_none_or(|name| *name == tally.shard.name)
    };
    let mut runs =
        facts.runs.iter().filter(|_| !matches!(tally.reason, Reason::Passed | Reason::Outdated(_))).filter(has_had_it);
    match runs.find_map(|it| provenance::why_void(it, tally.plan)) {
        Some(void) => format!("{why}; {void}"),
        None => why,
    }
}
