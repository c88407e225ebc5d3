//! Whether the stages that a stage needs let it start. A need that was not planned is met.

use std::collections::{BTreeMap, BTreeSet};

use common::{Error, Exit, Result};
use plan::Plan;
use plan::config::Recipe;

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

/// The stages that `recipe` needs, those that they need, and so on.
pub fn all_needed_stages(plans: &[Plan], recipe: &Recipe) -> BTreeSet<String> {
    let stages = plans.iter().flat_map(|plan| &plan.stages);
    let needs_of: BTreeMap<_, _> = stages.map(|stage| (&stage.recipe.name, &stage.recipe.needs)).collect();
    let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(&recipe.needs));
    while let Some(need) = pending.pop() {
        if found.insert(need.to_string()) {
            pending.extend(needs_of.get(need).copied().into_iter().flatten());
        }
    }
    found
}

/// `stages` are [`all_needed_stages`]. Cancellations of attempts before `attempt` do not count.
pub fn decide(facts: &Facts, recipe: &Recipe, stages: &BTreeSet<String>, attempt: u32) -> Result<Needs> {
    let progress = BuildProgress::of_stages(facts, &|stage| stages.contains(&**stage), attempt)?;
    if let Some(need) = progress.failed_need(recipe) {
        return Ok(Needs::Failed(need.to_string()));
    }
    let is_awaited = |it: &&ShardTally| recipe.needs.contains(&it.recipe.name) && it.status() != Status::Passed;
    let awaited = |it: &ShardTally| AwaitedShard {
        name: it.shard.name.clone(),
        has_open_run: it.runs.last().is_some_and(|last| last.run.shard.is_some() && last.run.end.is_none()),
    };
    let open: Vec<_> = progress.into_shards_as_configured(facts).iter().filter(is_awaited).map(awaited).collect();
    Ok(if open.is_empty() { Needs::Met } else { Needs::Waiting(open) })
}

pub fn skipped(recipe: &Recipe, need: &str) -> Error {
    Error::new(Exit::Cancelled, format!("{} is skipped: it needs {need}, which did not pass", recipe.name))
}
