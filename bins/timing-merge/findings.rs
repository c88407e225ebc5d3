//! What a build teaches.

use std::collections::{BTreeMap, HashSet};

use common::names::Name;
use common::revision::Revision;
use common::settings::BuildId;
use common::{Exit, Result};
use history::outcomes::Observed;
use history::times::{MeasuredRun, Times};
use plan::metrics::Rules;
use results::Outcome;
use results::journal::Run;
use results::metrics::Measured;
use results::own_time::OwnTime;
use results::queue::Change;
use results::verdict::{self, Facts, LeaseHolder, ShardVerdict, Status};
use serde::{Deserialize, Serialize};
use store::builds::{BuildDir, BuildView, WhenInDoubt};
use store::metrics::Subject;

use crate::{outcomes, report};

#[derive(Default, Serialize, Deserialize)]
pub struct Findings {
    pub measured_runs: Vec<MeasuredRun>,
    pub observed: Vec<Observed>,
    /// Of a build: the name of the history that its plan was made from, and the plan's `trunk`.
    pub planned_with: Option<(String, Option<String>)>,
    pub metrics: Vec<BuildsMetrics>,
}

/// Those of one platform, made from a commit with no edits.
#[derive(Serialize, Deserialize)]
pub struct BuildsMetrics {
    pub id: Option<BuildId>,
    pub revision: Revision,
    pub rules: Rules,
    pub tasks: Vec<Measured>,
}

impl BuildsMetrics {
    pub fn has_news(&self) -> bool {
        self.rules.accepts_an_end() || self.tasks.iter().any(|task| !task.values.is_empty())
    }

    /// Says whether `record` took them.
    pub fn add_to(&self, record: &store::metrics::Place, trunk: Option<&str>) -> Result<bool> {
        let Self { id, revision, rules, tasks } = self;
        record.update(&Subject { id: id.as_ref(), revision, trunk, rules }, &Vec::from_iter(tasks))
    }
}

/// `take_trials` records its passes and failures, and its result is given too.
pub fn of_build<T>(
    build: &BuildDir,
    platform: Option<&Name>,
    take_trials: impl FnOnce(&Facts) -> Result<T>,
) -> Result<(Findings, T)> {
    let _held = build.hold()?;
    let plans = build.required_plans()?;
    let mut view = BuildView::new(build, plans.clone());
    let forget = |why: &common::Error| {
        (why.exit == Exit::BadInput).then(|| reuse::forget(&plans).unwrap_or_else(|error| error.log()));
    };
    view.refresh().inspect_err(forget)?;
    let runs = view.facts().runs.iter().map(|it| &it.run);
    let open: Vec<LeaseHolder> =
        runs.filter(|run| run.end.is_none() && run.shard.is_some()).map(LeaseHolder::of).collect();
    for holder in open {
        // A lock that cannot be read does not keep a run's times from being learned.
        let _ = view.look_at_leases(&[holder], WhenInDoubt::CountAsAlive);
    }
    let facts = view.facts();
    let mut verdict = verdict::judge(facts).inspect_err(forget)?;
    if let Some(platform) = platform {
        report::narrow(&mut verdict, platform)?;
    }
    let trials = take_trials(facts)?;
    let over = runs_that_are_over(facts);
    // A cancelled run may have cut tests short.
    let is_cancelled = |run: &Run| run.end.as_ref().is_some_and(|end| end.cancelled.is_some());
    let uncancelled = facts.runs.iter().filter(|it| !is_cancelled(&it.run)).map(|it| &*it.run.id);
    let ripe = uncancelled.filter(|id| over.contains(id)).collect();
    let mut measured_runs = BTreeMap::new();
    verdict.shards.iter().for_each(|shard| teach(shard, &ripe, &mut measured_runs));
    let own = facts.plans.iter().find(|plan| platform.is_none_or(|platform| plan.platform == *platform));
    let findings = Findings {
        measured_runs: measured_runs.into_values().collect(),
        observed: outcomes::of_build(facts, &verdict, &over),
        planned_with: own.map(|plan| (plan.history.clone(), plan.trunk.clone())),
        metrics: facts.plans.iter().filter_map(|plan| metrics_of(plan, &verdict)).collect(),
    };
    Ok((findings, trials))
}

/// An edit since the plan is the build's own, such as a version stamp that a stage writes.
fn metrics_of(plan: &plan::Plan, verdict: &verdict::Verdict) -> Option<BuildsMetrics> {
    let own = verdict.metrics.iter().map(|it| &it.measured).filter(|task| task.platform == *plan.platform);
    let (id, revision, rules) = (plan.build.clone(), plan.revision.clone(), plan.metrics.rules.clone());
    (!plan.revision.has_edits).then(|| BuildsMetrics { id, revision, rules, tasks: own.cloned().collect() })
}

/// A run counts once, so one that goes on is left for a later update.
fn runs_that_are_over<'a>(facts: &'a Facts) -> HashSet<&'a str> {
    let events = facts.queues.iter().flat_map(|log| &log.events);
    let closed: HashSet<&str> =
        events.filter(|event| matches!(event.change, Change::Close(_))).map(|event| &*event.session).collect();
    let is_over = |run: &&'a Run| match (&run.end, &run.shard) {
        (_, None) => closed.contains(&*run.id),
        (end, Some(_)) => end.is_some() || !facts.liveness.is_known_alive(&LeaseHolder::of(run)),
    };
    facts.runs.iter().map(|recorded| &recorded.run).filter(is_over).map(|run| &*run.id).collect()
}

fn teach<'a>(shard: &ShardVerdict<'a>, ripe: &HashSet<&str>, measured_runs: &mut BTreeMap<&'a str, MeasuredRun>) {
    let mut add = |run: &'a Run, id: &str, outcome, own: Option<OwnTime>, peak: Option<u64>| {
        if ripe.contains(&*run.id) {
            let new = || MeasuredRun {
                section: shard.recipe.history_section(),
                source: run.id.clone(),
                times: Times::default(),
            };
            let times = &mut measured_runs.entry(&run.id).or_insert_with(new).times;
            times.add(id, outcome, own.map(|own| own.seconds));
            if own.is_some_and(|own| own.is_spared) {
                times.mark_as_lower_bound(id);
            }
            peak.into_iter().for_each(|bytes| times.add_peak(id, bytes));
        }
    };
    // The seeds of a test share one estimate, so a run teaches their mean time, and their highest peak.
    let mut of_seeds = BTreeMap::<_, (&Run, Vec<OwnTime>)>::new();
    for test in &shard.tests {
        let Some((last, recorded)) = test.last.zip(test.run) else { continue };
        let (run, id) = (&recorded.run, test.planned.test_id());
        let own = recorded.own_time(last);
        let peak = last.peak_bytes.filter(|_| last.outcome != Outcome::Skipped);
        match (test.planned.seed, own.filter(|_| last.outcome != Outcome::Skipped)) {
            (Some(_), Some(own)) => {
                let has_failed = last.outcome == Outcome::Failed;
                of_seeds.entry((&run.id, id, has_failed)).or_insert((run, Vec::new())).1.push(own);
                add(run, id, last.outcome, None, peak);
            }
            _ => add(run, id, last.outcome, own, peak),
        }
    }
    for ((_, id, has_failed), (run, times)) in of_seeds {
        let outcome = if has_failed { Outcome::Failed } else { Outcome::Passed };
        let seconds = times.iter().map(|own| own.seconds).sum::<f64>() / times.len() as f64;
        add(run, id, outcome, Some(OwnTime { seconds, is_spared: times.iter().any(|own| own.is_spared) }), None);
    }
    let has_run_whole = |run: &Run| run.end.iter().flat_map(|end| &end.results_of_step).all(|it| it.reused.is_none());
    let of_step = shard.runs.last().filter(|_| shard.recipe.step.is_some() && shard.status == Status::Passed);
    if let Some(recorded) = of_step.filter(|it| has_run_whole(&it.run)) {
        add(
            &recorded.run,
            &shard.recipe.name,
            Outcome::Passed,
            shard.seconds.map(|it| recorded.own_time_of_step(it)),
            recorded.run.end.as_ref().and_then(|end| end.peak_bytes),
        );
    }
}
