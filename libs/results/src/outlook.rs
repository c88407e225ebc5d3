//! How far a build has come, and when it should end.

use std::collections::HashMap;

use plan::config::{self, Recipe};

use crate::journal::{JournalEntry, State};
use crate::verdict::{OpenRun, ShardVerdict, Status, TestVerdict, Verdict};

/// For each open run's id, the seconds since it began. One that is not here counts as just begun.
pub type Ages = HashMap<String, f64>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Counts {
    pub tests: usize,
    /// With a result that no rerun is about to replace, and how many of those have failed.
    pub finished: usize,
    pub failed: usize,
}

impl Counts {
    pub fn of(shard: &ShardVerdict) -> Self {
        let finished = shard.tests.iter().filter(|test| !is_pending(shard, test)).count();
        Self { tests: shard.tests.len(), finished, failed: failures(shard).count() }
    }

    /// Reused tests have finished.
    pub fn of_build(verdict: &Verdict) -> Self {
        let reused = verdict.reusing.iter().map(|(_, stage)| stage.reuse.reused.len()).sum();
        verdict.shards.iter().map(Self::of).fold(Self { tests: reused, finished: reused, failed: 0 }, |a, b| Self {
            tests: a.tests + b.tests,
            finished: a.finished + b.finished,
            failed: a.failed + b.failed,
        })
    }

    /// "12 of 40 tests, 1 failed, about 3m05s left".
    pub fn describe(self, seconds_left: Option<f64>) -> String {
        let tests = common::output::count(self.tests, "test");
        let parts = [
            (self.tests > 0).then(|| format!("{} of {tests}", self.finished)),
            (self.failed > 0).then(|| format!("{} failed", self.failed)),
            Some(seconds_left.map_or("no end in sight".to_owned(), |seconds| {
                format!("about {} left", common::units::show_seconds(seconds))
            })),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

pub fn failures<'v, 'a>(shard: &'v ShardVerdict<'a>) -> impl Iterator<Item = &'v TestVerdict<'a>> {
    shard.tests.iter().filter(|test| test.state == State::Failed && !is_pending(shard, test))
}

fn is_pending(shard: &ShardVerdict, test: &TestVerdict) -> bool {
    let is_of_earlier_round = test.run.is_some_and(|it| it.run.round < shard.round);
    test.state == State::Missing || (!shard.has_ended && !test.is_acceptable() && is_of_earlier_round)
}

pub struct Outlook {
    /// Until the last shard ends, if each starts as soon as its needs allow. `None` if one has nobody left to end it.
    pub seconds_left: Option<f64>,
    /// For each of the shards, how long it has yet to run, not counting its needs.
    pub shards: Vec<Option<f64>>,
}

impl Outlook {
    /// Each stage's `shards` lie together.
    pub fn of(shards: &[ShardVerdict], ages: &Ages) -> Self {
        let stages: Vec<&[ShardVerdict]> = shards.chunk_by(|a, b| a.recipe.name == b.recipe.name).collect();
        let left: Vec<Vec<Option<f64>>> = stages.iter().map(|shards| left_of_stage(shards, ages)).collect();
        let recipes: Vec<&Recipe> = stages.iter().map(|shards| shards[0].recipe).collect();
        let (places, mut ends) = (config::places_by_name(recipes.iter().copied()), vec![0.0; stages.len()]);
        for at in config::all_in_order_of_needs(&recipes) {
            let needs = recipes[at].needs.iter().filter_map(|need| places.get(&**need));
            let start = needs.map(|&need| ends[need]).fold(0.0, f64::max);
            let end = |(shard, left): (&ShardVerdict, &Option<f64>)| {
                left.unwrap_or_default() + if shard.has_begun || is_over(shard) { 0.0 } else { start }
            };
            ends[at] = stages[at].iter().zip(&left[at]).map(end).fold(0.0, f64::max);
        }
        let shards = left.concat();
        Self { seconds_left: shards.iter().all(Option::is_some).then(|| ends.into_iter().fold(0.0, f64::max)), shards }
    }
}

fn is_over(shard: &ShardVerdict) -> bool {
    shard.has_ended || (!shard.has_begun && shard.status == Status::Cancelled)
}

fn left_of_stage(shards: &[ShardVerdict], ages: &Ages) -> Vec<Option<f64>> {
    let has_agents = shards.iter().any(|shard| shard.last_runs().any(|run| run.shard.is_none()));
    // Agents take for their queue every shard that `run` does not have.
    let is_shared = |shard: &ShardVerdict| has_agents && shard.last_runs().all(|run| run.shard.is_none());
    let shared: Vec<&ShardVerdict> = shards.iter().filter(|shard| is_shared(shard) && !is_over(shard)).collect();
    let mut agents: Vec<OpenRun> =
        shared.iter().flat_map(|it| &it.open_runs).filter(|it| !it.is_dead()).copied().collect();
    agents.sort_by_key(|it| &it.recorded.run.id);
    agents.dedup_by_key(|it| &it.recorded.run.id);
    let pace = pace(shards);
    let of_queue = (!agents.is_empty()).then(|| left_of(&shared, &agents, pace, ages));
    let left = |shard| match shard {
        _ if is_over(shard) => Some(0.0),
        _ if is_shared(shard) => of_queue,
        _ => (!shard.is_dead()).then(|| left_of(&[shard], &shard.open_runs, pace, ages)),
    };
    shards.iter().map(left).collect()
}

/// Real time over estimated time, so far. The longest test to come counts as exact, so that short ones do not speak for it.
fn pace(shards: &[ShardVerdict]) -> f64 {
    let (mut real, mut estimated, mut longest) = (0.0, 0.0, 1e-6_f64);
    for test in shards.iter().flat_map(|shard| &shard.tests) {
        let estimate = plan::seconds(test.planned.micros);
        match test.last.and_then(|last| last.seconds) {
            Some(seconds) => (real, estimated) = (real + seconds, estimated + estimate),
            None if test.state == State::Missing => longest = longest.max(estimate),
            None => {}
        }
    }
    (real + longest) / (estimated + longest)
}

/// How long `runs` need for what is left of `shards`, which are of one stage. With no runs, one is about to start.
fn left_of(shards: &[&ShardVerdict], runs: &[OpenRun], pace: f64, ages: &Ages) -> f64 {
    let (mut spent, mut unexplained) = (HashMap::new(), 0.0_f64);
    for run in runs {
        let age = ages.get(&run.recorded.run.id).copied().unwrap_or_default();
        let (starts, last_result) = moments(run);
        // A step, and a runner that tells of no starts, have been at something since.
        unexplained += if starts.is_empty() { (age - last_result).max(0.0) / runs.len() as f64 } else { 0.0 };
        spent.extend(starts.into_iter().map(|(id, start)| (id, (age - start).max(0.0))));
    }
    let (mut total, mut longest) = (0.0, 0.0_f64);
    for &shard in shards {
        longest = longest.max(if shard.recipe.step.is_some() { shard.predicted } else { 0.0 });
        for test in shard.tests.iter().filter(|test| is_pending(shard, test)).map(|test| test.planned) {
            let left = (plan::seconds(test.micros) * pace - spent.get(&*test.id).unwrap_or(&0.0)).max(0.0);
            (total, longest) = (total + left, longest.max(left));
        }
    }
    let workers = shards.first().map_or(1, |shard| shard.recipe.workers.max(1) as usize) * runs.len().max(1);
    (longest.max(total / workers as f64) - unexplained).max(0.0)
}

/// In seconds from the run's start: when each test in flight began, which is when the one before it ended; and when the
/// last result came.
fn moments<'a>(open: &OpenRun<'a>) -> (HashMap<&'a str, f64>, f64) {
    let (run, mut starts, mut now) = (&open.recorded.run, HashMap::new(), 0.0_f64);
    for entry in &open.recorded.entries {
        if let JournalEntry::Start(id) = entry {
            starts.insert(id.as_str(), now);
        } else if let Some(finished) = entry.finished() {
            starts.remove(&*finished.id);
            let seconds = finished.seconds.unwrap_or_default();
            let by_share = now + seconds / f64::from(run.workers.max(1));
            now = now.max(finished.started.map_or(by_share, |started| started + seconds - run.started));
        }
    }
    (starts, now)
}
