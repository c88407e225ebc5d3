//! The outcomes that `update` records: those of a build's runs, or of reports.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use common::settings::{self, BuildId};
use common::{checkout, digest};
use history::outcomes::{Branch, Observed};
use plan::Plan;
use reports::cause;
use reports::fingerprint::Fingerprint;
use reports::junit::Case;
use results::journal::{JournalEntry, Run};
use results::verdict::{Facts, Recorded, Status, Verdict};
use results::{Outcome, provenance};

const EDITS: &str = "no outcomes are recorded from a checkout with uncommitted edits";

/// Every try in the runs that are `over` counts, also one that a later attempt has replaced.
pub fn of_build(facts: &Facts, verdict: &Verdict, over: &HashSet<&str>) -> Vec<Observed> {
    let mut all = Vec::new();
    for plan in &facts.plans {
        let Some((id, platform)) =
            plan.build.as_ref().zip(verdict.platforms.iter().find(|it| *it.name == plan.platform))
        else {
            continue;
        };
        let is_own = |it: &&Recorded| {
            over.contains(&*it.run.id) && it.run.plan == plan.digest && provenance::why_void(it, plan).is_none()
        };
        let is_edited = |it: &&Recorded| plan.revision.has_edits || it.run.revision.has_edits;
        // A desk's own record takes them, as of no commit.
        let is_left_out = |it: &&Recorded| is_edited(it) && !settings::is_at_desk();
        let (edited, mut runs): (Vec<_>, Vec<_>) = facts.runs.iter().filter(is_own).partition(is_left_out);
        if !edited.is_empty() {
            log::info!("{EDITS}");
        }
        runs.sort_by_key(|it| (it.run.round, it.run.rank()));
        for section in plan::config::distinct(plan.stages.iter().map(|it| it.recipe.history_section())) {
            let mut observed = of_section(facts, id, plan, &section, &runs);
            observed.commit.take_if(|_| runs.iter().any(is_edited));
            observed.has_whole_verdict = matches!(platform.status, Status::Passed | Status::Failed);
            observed.passed = observed.has_whole_verdict.then_some(platform.status == Status::Passed);
            all.extend((!observed.is_empty()).then_some(observed));
        }
    }
    all
}

fn of_section(facts: &Facts, id: &BuildId, plan: &Plan, section: &str, runs: &[&Recorded]) -> Observed {
    let stages: Vec<_> = plan.stages.iter().filter(|it| it.recipe.history_section() == section).collect();
    let planned = stages.iter().flat_map(|it| &it.shards).flat_map(|it| &it.tests);
    let seeds: HashMap<&str, Option<u32>> = planned.map(|it| (&*it.id, it.seed)).collect();
    let seeded: BTreeMap<&str, u32> = seeds.iter().filter_map(|(id, seed)| Some((*id, (*seed)?))).collect();
    let seeds_digest = (!seeded.is_empty()).then(|| digest::of(format!("{seeded:?}").as_bytes())[..16].to_owned());

    let mut observed = Observed::new(id.clone(), Branch::of(&plan.revision), section, plan.revision.commit.as_deref());
    observed.seeds = seeds_digest;
    let is_own = |it: &&Recorded| stages.iter().any(|stage| stage.recipe.name == it.run.stage);
    let own: Vec<&Recorded> = runs.iter().copied().filter(is_own).collect();
    for recorded in &own {
        let failed_beside = failed_in_other_jobs(&recorded.run, &own);
        add_run(&mut observed, recorded, &seeds, &failed_beside, facts.has_failure_mark(&recorded.run));
    }
    let first = |runs: &[&Recorded]| runs.iter().map(|it| it.run.started as u64).min();
    observed.started = first(&own).or(first(runs)).unwrap_or_else(|| sys::clock::wall().as_secs());
    observed.seconds = length_of(&own);
    observed
}

/// The tests of `run`'s shard that another CI job has left failing. It may have other settings, so that is no flake.
fn failed_in_other_jobs<'a>(run: &Run, all: &[&'a Recorded]) -> HashSet<&'a str> {
    let is_beside = |other: &Run| {
        let is_of_shard = run.shard.is_some() && (&other.shard, other.round) == (&run.shard, run.round);
        is_of_shard && other.id != run.id && !provenance::replaces(run, other) && !provenance::replaces(other, run)
    };
    let failed = |other: &&'a Recorded| {
        let results = other.entries.iter().filter_map(JournalEntry::finished);
        let last: HashMap<&str, Outcome> = results.map(|it| (&*it.id, it.outcome)).collect();
        last.into_iter().filter(|(_, outcome)| *outcome == Outcome::Failed).map(|(id, _)| id)
    };
    all.iter().filter(|it| is_beside(&it.run)).flat_map(failed).collect()
}

/// A run whose failures counted towards `max_failures` had them before it was stopped.
fn add_run(
    observed: &mut Observed,
    recorded: &Recorded,
    seeds: &HashMap<&str, Option<u32>>,
    failed_beside: &HashSet<&str>,
    has_failure_mark: bool,
) {
    let is_cancelled = recorded.run.end.as_ref().is_some_and(|end| end.cancelled.is_some());
    // A reused pass is no evidence of how the test does on this commit, nor of flakiness.
    for finished in recorded.entries.iter().filter_map(JournalEntry::finished).filter(|it| it.reused.is_none()) {
        let (id, seconds) = (&*finished.id, finished.seconds);
        let Some(&seed) = seeds.get(id) else { continue };
        // Cancelling may make a runner skip a test, or report one that it stopped as failed.
        match finished.outcome {
            Outcome::Passed if failed_beside.contains(id) => {}
            Outcome::Passed => _ = observed.pass(id, seconds),
            Outcome::Skipped if is_cancelled => {}
            Outcome::Skipped => _ = observed.skip(id),
            Outcome::Failed => {
                let causes = cause::causes(id, &finished.message, &finished.detail);
                if !is_cancelled || has_failure_mark || causes.iter().all(|it| it.says_something) {
                    observed.fail(id, seconds, seed, &causes[0].text, finished.fingerprint.as_ref());
                }
            }
        }
    }
}

/// Without the waits before a rerun or another attempt.
fn length_of(runs: &[&Recorded]) -> f64 {
    let mut spans = BTreeMap::new();
    for run in runs.iter().map(|it| &it.run) {
        let ended = run.started + run.end.as_ref().map_or(0.0, |end| end.seconds);
        let (first, last) = spans.entry((run.round, run.attempt)).or_insert((run.started, ended));
        (*first, *last) = (run.started.min(*first), ended.max(*last));
    }
    to_millis(spans.values().map(|(first, last)| last - first).sum())
}

fn to_millis(seconds: f64) -> f64 {
    (seconds * 1e3).round() / 1e3
}

/// Gathers the cases of reports, a file at a time.
pub struct OfReports {
    pub observed: Observed,
    /// The present file's.
    cases: Vec<Reported>,
}

/// A case's id, outcome and time, and the cause and the fingerprint of a try that failed.
type Reported = (String, Outcome, Option<f64>, Option<(String, Option<Fingerprint>)>);

impl OfReports {
    /// `None` if nothing is to be recorded here. `own_files` are those that `update` itself rewrites.
    pub fn new(section: &str, own_files: &[&Path]) -> Option<Self> {
        let (id, revision) = (settings::build()?, checkout::revision());
        if revision.has_edits && (own_files.is_empty() || checkout::has_edits_besides(own_files)) {
            log::info!("{EDITS}");
            return None;
        }
        let mut observed = Observed::new(id, Branch::of(revision), section, revision.commit.as_deref());
        (observed.started, observed.passed) = (sys::clock::wall().as_secs(), Some(true));
        Some(Self { observed, cases: Vec::new() })
    }

    pub fn add(&mut self, case: &Case) {
        let id = case.id();
        let failure = (case.flaky || case.outcome == Outcome::Failed)
            .then(|| (cause::causes(&id, &case.message, &case.detail).swap_remove(0).text, case.fingerprint.clone()));
        let seconds = case.seconds.filter(|_| !case.crashed).and_then(|it| results::check_seconds(it).ok());
        self.cases.push((id, case.outcome, seconds, failure));
    }

    /// Two cases of one file may share an id, and if only one fails, that is no flake.
    pub fn end_file(&mut self, is_whole: bool) {
        let (cases, observed) = (std::mem::take(&mut self.cases), &mut self.observed);
        let failed: HashSet<&str> = cases.iter().filter(|it| it.1 == Outcome::Failed).map(|it| &*it.0).collect();
        for (id, outcome, seconds, failure) in &cases {
            if *outcome != Outcome::Failed && failed.contains(&**id) {
                continue;
            }
            if let Some((cause, fingerprint)) = failure {
                observed.fail(id, seconds.filter(|_| *outcome == Outcome::Failed), None, cause, fingerprint.as_ref());
            }
            match outcome {
                Outcome::Passed => _ = observed.pass(id, *seconds),
                Outcome::Skipped => _ = observed.skip(id),
                Outcome::Failed => {}
            }
        }
        observed.seconds = observed.seconds.max(to_millis(cases.iter().filter_map(|it| it.2).sum()));
        observed.passed = observed.passed.filter(|_| is_whole);
    }
}
