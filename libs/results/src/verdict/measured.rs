//! The metrics of a build's tasks. They fail a platform and hold back a shard's packages, but stop no stage.

use std::borrow::Cow;
use std::collections::BTreeMap;

use plan::Plan;

use super::status::Status;
use super::tally::ShardTally;
use crate::Outcome;
use crate::journal::{Finished, State};
use crate::metrics::{self, Judged, Measured};

/// A task that has ended, with each of its metrics as it is judged.
#[derive(Debug)]
pub struct TaskMetrics {
    pub measured: Measured,
    pub judged: Vec<Judged>,
}

impl TaskMetrics {
    pub fn fails(&self) -> bool {
        self.judged.iter().any(Judged::fails)
    }
}

/// The last try of each of a task's seeds.
#[derive(Default)]
struct Tries<'a> {
    results: Vec<&'a Finished>,
    shards: Vec<&'a str>,
    has_any_passed: bool,
    has_any_failed: bool,
    is_unfinished: bool,
}

pub fn metrics_of(shards: &[ShardTally]) -> Vec<TaskMetrics> {
    let mut plans = Vec::from_iter(shards.iter().map(|shard| shard.plan));
    plans.sort_by_key(|plan| &plan.platform);
    plans.dedup_by_key(|plan| &plan.platform);
    plans.into_iter().flat_map(|plan| of_platform(plan, shards)).collect()
}

fn of_platform(plan: &Plan, shards: &[ShardTally]) -> Vec<TaskMetrics> {
    let (shards, baselines) = (shards.iter().filter(|it| it.plan.platform == plan.platform), &plan.metrics.baselines);
    let says_something = |it: &Finished| !it.metrics.is_empty() || !it.unread_reports.is_empty();
    let tests = || {
        let all = shards.clone().flat_map(|shard| shard.tests.iter().map(move |test| (shard, test)));
        all.map(|(shard, test)| (plan.measured_task(shard.recipe, test.planned.test_id()), shard, test))
    };
    let of_interest =
        tests().filter(|(id, _, it)| it.last.is_some_and(says_something) || baselines.contains_key(&**id));
    let mut tasks = BTreeMap::from_iter(of_interest.map(|(id, ..)| (id, Tries::default())));
    for (id, shard, test) in tests() {
        let Some(tries) = tasks.get_mut(&id) else { continue };
        tries.results.extend(test.last.filter(|_| test.state != State::Skipped));
        tries.shards.push(&shard.shard.name);
        tries.has_any_passed |= matches!(test.state, State::Passed | State::Flaky);
        tries.has_any_failed |= test.state == State::Failed;
        tries.is_unfinished |= test.state == State::Missing;
    }
    for shard in shards.clone().filter(|shard| shard.recipe.step.is_some() && shard.has_ended()) {
        let results = shard.last_runs().last().and_then(|run| run.end.as_ref()).map(|end| &end.results_of_step);
        let last = BTreeMap::from_iter(results.into_iter().flatten().map(|result| (&result.id, result)));
        let tries = tasks.entry(Cow::Borrowed(&*shard.recipe.name)).or_default();
        tries.results.extend(last.into_values());
        tries.shards.push(&shard.shard.name);
        tries.has_any_passed |= shard.status() == Status::Passed;
    }
    let judged = |(id, tries): (Cow<str>, Tries)| {
        let mut measured = Measured {
            id: id.into_owned(),
            platform: plan.platform.to_string(),
            values: metrics::medians(tries.results.iter().map(|result| &result.metrics)),
            has_passed: tries.has_any_passed && !tries.has_any_failed,
            unread_reports: plan::config::distinct(tries.results.iter().flat_map(|it| it.unread_reports.clone())),
            shards: tries.shards.into_iter().map(str::to_owned).collect(),
        };
        // The seeds that do have a number may be just the good ones.
        let owed = baselines.get(&measured.id).into_iter().flat_map(|it| it.keys());
        for name in owed.filter(|name| plan.metrics.rules.of_names.contains_key(*name)) {
            let is_lacking = |it: &&Finished| it.outcome == Outcome::Passed && !it.metrics.contains_key(name);
            if tries.results.iter().any(is_lacking) && measured.values.remove(name).is_some() {
                measured.unread_reports.push(format!("some of its seeds gave no {name}"));
            }
        }
        TaskMetrics { judged: metrics::judge(&measured, &plan.metrics), measured }
    };
    let all = tasks.into_iter().filter(|(_, tries)| !tries.is_unfinished).map(judged);
    all.filter(|it| !it.judged.is_empty() || !it.measured.unread_reports.is_empty()).collect()
}
