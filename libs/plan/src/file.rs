//! The plan file, in which planning and running meet.

use std::collections::{BTreeMap, HashMap};

use common::names::Name;
use common::settings::BuildId;
use common::versioned::Format;
use serde::{Deserialize, Serialize};

use crate::Micros;
use crate::config::Recipe;

/// One platform's share of a build. It never changes once it is written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub platform: Name,
    /// Of which shard has which test. Results carry it, so that those of another plan are refused.
    pub digest: String,
    pub build: Option<BuildId>,
    /// Whose timing history.
    pub history: String,
    /// Every platform that this build must have a plan for.
    pub platforms: Vec<Name>,
    pub min_free: Option<u64>,
    pub prepare: Option<String>,
    pub stages: Vec<Stage>,
    pub left_out: Vec<LeftOut>,
}

impl Format for Plan {
    const NAME: &'static str = "plan";
    const VERSION: u32 = 1;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stage {
    pub recipe: Recipe,
    /// Its place in the configuration.
    pub position: usize,
    /// The end of a sentence that says which tests it takes.
    pub takes: String,
    /// Whether the runner itself listed the tests, from `targets`.
    pub collected: bool,
    /// No plan can end sooner.
    pub bound: Micros,
    pub bound_reason: String,
    pub shards: Vec<Shard>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shard {
    pub name: String,
    pub micros: Micros,
    /// In running order.
    pub tests: Vec<Planned>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Planned {
    pub id: Box<str>,
    pub micros: Micros,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<Box<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup: Option<Box<str>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pinned: bool,
}

/// Tests that run nowhere, for one reason.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeftOut {
    pub reason: String,
    pub tests: Vec<Box<str>>,
}

/// What `rerun` wants of a stage in one more round. The plan is round 0.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rerun {
    pub stage: Name,
    pub round: u32,
    pub plan: String,
    /// The shards to run again, each with the places of those tests in its list.
    pub shards: BTreeMap<String, Vec<u32>>,
}

impl Format for Rerun {
    const NAME: &'static str = "rerun record";
    const VERSION: u32 = 1;
}

/// What one round asks of a stage.
#[derive(Clone, Debug)]
pub struct Round<'a> {
    pub number: u32,
    /// Each shard's place in the stage, and its tests in running order.
    pub shards: Vec<(usize, Vec<&'a Planned>)>,
}

impl Stage {
    /// The plan's own round, and then those of this stage's `reruns`.
    pub fn rounds<'a>(&'a self, reruns: &[Rerun]) -> Vec<Round<'a>> {
        let shards = || self.shards.iter().enumerate();
        let again = |rerun: &Rerun| {
            let part = |(at, shard): (usize, &'a Shard)| {
                let places = rerun.shards.get(&shard.name)?;
                Some((at, places.iter().filter_map(|&place| shard.tests.get(place as usize)).collect()))
            };
            Round { number: rerun.round, shards: shards().filter_map(part).collect() }
        };
        let first =
            Round { number: 0, shards: shards().map(|(at, shard)| (at, shard.tests.iter().collect())).collect() };
        let mut rounds = vec![first];
        rounds.extend(reruns.iter().filter(|rerun| rerun.stage == self.recipe.name).map(again));
        rounds.sort_by_key(|round| round.number);
        rounds
    }

    /// Whether `shard` has anything to run.
    pub fn has_work(&self, shard: &Shard) -> bool {
        self.recipe.step.is_some() || !shard.tests.is_empty()
    }
}

/// The stages of all `plans`, in the configuration's order.
pub fn stages_of(plans: &[Plan]) -> Vec<(&Plan, &Stage)> {
    let mut stages: Vec<_> = plans.iter().flat_map(|plan| plan.stages.iter().map(move |stage| (plan, stage))).collect();
    stages.sort_by_key(|(_, stage)| stage.position);
    stages
}

/// Gathers `items` into what must stay on one worker: a group, or a test alone. Units are in order of their first item.
pub fn units_of<'a, T>(items: impl IntoIterator<Item = T>, group_of: impl Fn(&T) -> Option<&'a str>) -> Vec<Vec<T>> {
    let mut units: Vec<Vec<T>> = Vec::new();
    let mut places = HashMap::new();
    for item in items {
        let place = group_of(&item).map_or(units.len(), |group| *places.entry(group).or_insert(units.len()));
        match units.get_mut(place) {
            Some(unit) => unit.push(item),
            None => units.push(vec![item]),
        }
    }
    units
}
