//! Whether the stages that a stage needs let it start. A need that was not planned is met.

use std::collections::{BTreeSet, HashMap};

use common::{Error, Exit, Result};
use plan::Plan;
use plan::config::{self, Recipe};

use crate::verdict::{BuildProgress, Facts, ShardTally, Status};

#[derive(Debug, PartialEq, Eq)]
pub enum Needs {
    Met,
    /// For at least one shard.
    Waiting(Vec<AwaitedShard>),
    Failed(String),
}

#[derive(Debug, PartialEq, Eq)]
pub struct AwaitedShard {
    pub name: String,
    /// Whether `shard-plan run` has begun it, and recorded no end.
    pub has_open_run: bool,
}

/// The stages that `recipes` need, those that they need, and so on; without those in `passed`, and what only they need.
pub fn needed_stages(plans: &[Plan], recipes: &[&Recipe], passed: &BTreeSet<String>) -> BTreeSet<String> {
    let all: Vec<&Recipe> = plans.iter().flat_map(|plan| &plan.stages).map(|stage| &stage.recipe).collect();
    let places = config::places_by_name(all.iter().copied());
    let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(recipes.iter().flat_map(|it| &it.needs)));
    while let Some(need) = pending.pop() {
        if !passed.contains(&**need) && found.insert(need.to_string()) {
            pending.extend(places.get(&**need).into_iter().flat_map(|&at| &all[at].needs));
        }
    }
    found
}

/// How some stages stand, as needs. Any other counts as met.
pub struct Standing<'a> {
    progress: BuildProgress<'a>,
    /// For each stage that has not passed, the places of the shards that have not.
    unpassed: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Standing<'a> {
    /// Cancellations of attempts before `attempt` do not count.
    pub fn of(facts: &'a Facts, stages: &BTreeSet<String>, attempt: u32) -> Result<Self> {
        let progress = BuildProgress::of_stages(facts, &|stage| stages.contains(&**stage), attempt)?;
        let mut unpassed: HashMap<&str, Vec<usize>> = HashMap::new();
        for (at, shard) in progress.shards.iter().enumerate().filter(|(_, it)| it.status() != Status::Passed) {
            unpassed.entry(&shard.recipe.name).or_default().push(at);
        }
        Ok(Self { progress, unpassed })
    }

    pub fn is_met(&self, stage: &str) -> bool {
        !self.unpassed.contains_key(stage)
    }

    pub fn decide(&self, recipe: &Recipe) -> Needs {
        if let Some(need) = self.progress.failed_need(recipe) {
            return Needs::Failed(need.to_string());
        }
        let awaited = |it: &ShardTally| AwaitedShard {
            name: it.shard.name.clone(),
            has_open_run: it.runs.last().is_some_and(|last| last.run.shard.is_some() && last.run.end.is_none()),
        };
        let places = recipe.needs.iter().filter_map(|need| self.unpassed.get(&**need)).flatten();
        let open: Vec<_> = places.map(|&at| awaited(&self.progress.shards[at])).collect();
        if open.is_empty() { Needs::Met } else { Needs::Waiting(open) }
    }
}

pub fn skipped(recipe: &Recipe, need: &str) -> Error {
    Error::new(Exit::Cancelled, format!("{} is skipped: it needs {need}, which did not pass", recipe.name))
}
