//! Whether the stages that a stage needs let it start. A need that was not planned is met.

use std::collections::{BTreeSet, HashMap};

use common::{Error, Exit, Result};
use plan::Plan;
use plan::config::{self, Recipe};

use crate::verdict::{BuildProgress, Facts, ShardTally, Status};

#[derive(Debug, PartialEq, Eq)]
pub enum Needs {
    Met,
    /// For the first of these shards. The others are those whose death would change the answer.
    Waiting(Vec<AwaitedShard>),
    Failed(String),
}

#[derive(Debug, PartialEq, Eq)]
pub struct AwaitedShard {
    pub name: String,
    /// The id of [`ShardTally::open_run`].
    pub open_run: Option<String>,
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

/// The stages whose results say whether `recipe` may start: its needs, and those of a need that gathers.
pub fn deciding_stages(plans: &[Plan], recipe: &Recipe) -> BTreeSet<String> {
    let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(&recipe.needs));
    let gathering = plans.iter().flat_map(|plan| &plan.stages).map(|it| &it.recipe).filter(|it| it.gathers());
    let gathering: HashMap<&str, &Recipe> = gathering.map(|it| (&*it.name, it)).collect();
    while let Some(need) = pending.pop() {
        if found.insert(need.to_string()) {
            pending.extend(gathering.get(&**need).into_iter().flat_map(|it| &it.needs));
        }
    }
    found
}

/// How some stages stand, as needs. Any other counts as met.
pub struct Standing<'a> {
    progress: BuildProgress<'a>,
    killed: &'a BTreeSet<String>,
    /// For each stage that is not met, the places of the shards that have not passed. Those of a stage with `always`
    /// include its needs'.
    unpassed: HashMap<&'a str, BTreeSet<usize>>,
    /// For each stage, the places of the shards with an open run that it waits for, however indirectly.
    running_before: HashMap<&'a str, BTreeSet<usize>>,
}

impl<'a> Standing<'a> {
    /// Cancellations of attempts before `attempt` do not count. The runs with the ids in `killed` will never end.
    pub fn of(facts: &'a Facts, stages: &BTreeSet<String>, attempt: u32, killed: &'a BTreeSet<String>) -> Result<Self> {
        let progress = BuildProgress::of_stages(facts, &|stage| stages.contains(&**stage), attempt, killed)?;
        let mut standing = Self { progress, killed, unpassed: HashMap::new(), running_before: HashMap::new() };
        for at in 0..standing.progress.shards.len() {
            let shard = &standing.progress.shards[at];
            let (recipe, has_passed) = (shard.recipe, shard.status() == Status::Passed);
            let mut unpassed = BTreeSet::from_iter((!has_passed).then_some(at));
            if !standing.running_before.contains_key(&*recipe.name) {
                unpassed.extend(standing.unpassed_needs(recipe).filter(|_| recipe.always));
                standing.running_before.insert(&recipe.name, standing.running_needs(recipe));
            }
            if !unpassed.is_empty() {
                standing.unpassed.entry(&recipe.name).or_default().extend(unpassed);
            }
        }
        Ok(standing)
    }

    pub fn is_met(&self, stage: &str) -> bool {
        !self.unpassed.contains_key(stage)
    }

    pub fn decide(&self, recipe: &Recipe) -> Needs {
        if let Some(need) = self.progress.failed_need(recipe).filter(|_| !recipe.always) {
            return Needs::Failed(need.to_string());
        }
        let is_awaited = |&at: &usize| !recipe.always || !self.is_over(&self.progress.shards[at]);
        let mut places = Vec::from_iter(self.unpassed_needs(recipe).find(is_awaited));
        if places.is_empty() {
            return Needs::Met;
        }
        places.extend(self.running_needs(recipe));
        let awaited = |at: usize| {
            let shard = &self.progress.shards[at];
            AwaitedShard { name: shard.shard.name.clone(), open_run: shard.open_run().map(|run| run.id.clone()) }
        };
        Needs::Waiting(config::distinct(places).into_iter().map(awaited).collect())
    }

    fn unpassed_needs(&self, recipe: &Recipe) -> impl Iterator<Item = usize> {
        recipe.needs.iter().filter_map(|need| self.unpassed.get(&**need)).flatten().copied()
    }

    fn running_needs(&self, recipe: &Recipe) -> BTreeSet<usize> {
        let is_running =
            |&at: &usize| self.progress.shards[at].open_run().is_some_and(|run| !self.killed.contains(&run.id));
        let unmet = recipe.needs.iter().filter(|need| !self.is_met(need));
        let earlier = unmet.filter_map(|need| self.running_before.get(&**need)).flatten().copied();
        self.unpassed_needs(recipe).filter(is_running).chain(earlier).collect()
    }

    /// Whether nothing more of `shard` is to run.
    fn is_over(&self, shard: &ShardTally) -> bool {
        let is_cancelled =
            || self.progress.cancellations.iter().any(|it| it.stops(Some(&shard.recipe.platform), it.attempt));
        match shard.open_run() {
            Some(run) => self.killed.contains(&run.id),
            None if shard.has_ended() => true,
            None => {
                shard.last_runs().all(|run| run.end.is_some())
                    && (shard.status() == Status::Cancelled || is_cancelled())
            }
        }
    }
}

pub fn skipped(recipe: &Recipe, need: &str) -> Error {
    Error::new(Exit::Cancelled, format!("{} is skipped: it needs {need}, which did not pass", recipe.name))
}
