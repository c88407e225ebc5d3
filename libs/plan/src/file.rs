//! The plan file, in which planning and running meet.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use common::names::Name;
use common::revision::Revision;
use common::settings::BuildId;
use common::versioned::Format;
use common::{Error, Result, output};
use serde::{Deserialize, Serialize};

use crate::Micros;
use crate::asked::Asked;
use crate::census::Census;
use crate::config::{Handoff, Recipe};
use crate::excuses::Excusable;
use crate::inventory::LeftOut;
use crate::metrics::Yardstick;
use crate::reuse::Reuse;
use crate::rules::TestRules;

/// One platform's share of a build. It never changes once it is written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub platform: Name,
    /// Of which shard has which test. Results carry it, so that those of another plan are refused.
    pub digest: String,
    pub build: Option<BuildId>,
    #[serde(default)]
    pub revision: Revision,
    /// Whose timing history.
    pub history: String,
    /// As [`crate::config::Config::trunk`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trunk: Option<String>,
    /// Every platform that this build must have a plan for.
    pub platforms: Vec<Name>,
    pub min_free: Option<u64>,
    /// As [`crate::config::Config::min_free_at`].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub min_free_at: BTreeMap<String, u64>,
    pub prepare: Option<String>,
    pub stages: Vec<Stage>,
    pub left_out: Vec<LeftOut>,
    /// The stages of the selected sets that feed a package, even if `--platform` or `--stage` left them out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub feeders: Vec<Feeder>,
    /// `make` was given --no-reuse, which holds for remembered commands too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reuses_nothing: bool,
    #[serde(default)]
    pub metrics: Yardstick,
    /// `None` in the plans of earlier releases.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked: Option<Asked>,
}

/// A stage without which its packages are not whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Feeder {
    pub stage: Name,
    pub platform: Name,
    pub handoff: Handoff,
}

impl Format for Plan {
    const NAME: &'static str = "plan";
    const VERSION: u32 = 3;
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
    /// As [`crate::inventory::Inventory::unlisted`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unlisted: Vec<LeftOut>,
    /// If its listing is all that the runner found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub census: Option<Census>,
    /// As [`crate::inventory::Inventory::environment`].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub environment: BTreeMap<String, String>,
    /// By planned id. `results::excuse` decides from it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub excusable: BTreeMap<Box<str>, Excusable>,
    #[serde(default, skip_serializing_if = "Reuse::is_empty")]
    pub reuse: Reuse,
    /// Of a step with `seeds`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub step_seeds: Vec<u32>,
    /// Of a step with `memory`: the bytes that it has been seen to need.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step_memory: Option<u64>,
    /// No plan can end sooner.
    pub bound: Micros,
    pub bound_reason: String,
    pub shards: Vec<Shard>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shard {
    pub name: String,
    pub micros: Micros,
    /// In running order.
    pub tests: Vec<Planned>,
    /// Those that it feeds, if its stage does so by tag.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub boards: Vec<String>,
}

impl Shard {
    /// The boards that wait for it. `recipe` is its stage's.
    pub fn fed_boards<'a>(&'a self, recipe: &'a Recipe) -> &'a [String] {
        recipe.handoff.as_ref().map_or(&[], |handoff| if handoff.by_tag { &self.boards } else { &handoff.boards })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Planned {
    pub id: Box<str>,
    pub micros: Micros,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<Box<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup: Option<Box<str>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pinned: bool,
    /// The id is then its test's, a `#`, and the number of the seed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<u32>,
    /// As [`crate::inventory::Traits::case`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub case: Option<Box<str>>,
    /// In place of the stage's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<f64>,
    /// The bytes that it is declared or expected to use, if the stage has `memory`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<u64>,
    /// Its unit's place among those that agents take before all others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lead: Option<u32>,
    /// Only in a stage with `reuse`. It is boxed, since a plan may have millions of tests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub depends: Option<Box<Depends>>,
}

/// What a test's result depends on, as the fields of these names in [`crate::inventory::Traits`] have it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Depends {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_unwatched: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub definition: Option<String>,
}

impl Planned {
    pub fn depends(&self) -> &Depends {
        static NOTHING: Depends = Depends { inputs: Vec::new(), is_unwatched: false, definition: None };
        self.depends.as_deref().unwrap_or(&NOTHING)
    }

    /// What its runner calls it: `T` for the seeded `T#3`.
    pub fn test_id(&self) -> &str {
        crate::rules::test_of(&self.id, self.seed)
    }
}

impl TestRules {
    pub fn timeout_of(&self, test: &Planned) -> Option<f64> {
        test.timeout_seconds.or(self.timeout_seconds)
    }
}

/// What `rerun` wants of a stage in one more round. The plan is round 0.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rerun {
    pub stage: Name,
    pub round: u32,
    pub plan: String,
    /// Of whoever asked for it.
    pub attempt: u32,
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

impl<'a> Round<'a> {
    pub fn tests_of(&self, shard: usize) -> &[&'a Planned] {
        self.shards.iter().find(|(at, _)| *at == shard).map_or(&[], |(_, tests)| tests)
    }
}

impl Plan {
    /// The name under which a test of the stage `recipe` has its metrics. It has the stage's in it where the id alone may
    /// be another task's too.
    pub fn measured_task<'t>(&self, recipe: &Recipe, test: &'t str) -> Cow<'t, str> {
        let is_also_a_step = || self.stages.iter().any(|it| it.recipe.step.is_some() && *it.recipe.name == *test);
        if recipe.repeat || is_also_a_step() { format!("{}: {test}", recipe.name).into() } else { test.into() }
    }

    /// Fails if the build has a plan with other tests for this platform, or this plan's stage on another platform.
    pub fn agrees_with(&self, earlier: &[Plan]) -> Result<()> {
        let has_stage = |plan: &Plan, name: &Name| plan.stages.iter().any(|stage| stage.recipe.name == *name);
        for other in earlier.iter().filter(|other| other.platform != self.platform) {
            if let Some(stage) = self.stages.iter().find(|stage| has_stage(other, &stage.recipe.name)) {
                let (name, platform) = (&stage.recipe.name, &other.platform);
                return Err(Error::bad_input(format!(
                    "this build has a stage {name} already, on the platform {platform}"
                )));
            }
        }
        let Some(first) = earlier.iter().find(|other| other.platform == self.platform) else { return Ok(()) };
        let (old, new) = (first.contents(), self.contents());
        if old == new {
            if self.reuses_nothing && first.stages.iter().any(|it| it.recipe.reuse.is_some() && it.reuse.off.is_none())
            {
                let message = format!("this build has a plan for the platform {} that reuses tests", self.platform);
                return Err(Error::bad_input(message)
                    .hint("give --no-reuse to every `make` of the build; for a new plan, use a new SHARDYARD_BUILD"));
            }
            return Ok(());
        }
        let list = |what: &str, these: &BTreeSet<(&str, &str)>, those: &BTreeSet<(&str, &str)>| {
            let only: Vec<String> = these.difference(those).map(|(stage, id)| format!("{id} (in {stage})")).collect();
            if only.is_empty() { String::new() } else { format!("\n{what} {}:{}", only.len(), output::some(&only, 10)) }
        };
        let (lacks, adds) = (list("it lacks", &old, &new), list("it adds", &new, &old));
        let message = format!(
            "this build has a plan for the platform {}, and this one has other tests{lacks}{adds}",
            self.platform
        );
        Err(Error::bad_input(message)
            .hint("every machine must list the same tests; for a new plan, use a new SHARDYARD_BUILD"))
    }

    /// Each stage's tests, or its step.
    fn contents(&self) -> BTreeSet<(&str, &str)> {
        let mut contents = BTreeSet::new();
        for stage in &self.stages {
            let tests = stage.shards.iter().flat_map(|shard| &shard.tests).map(|test| &*test.id);
            let tests = tests.chain(stage.reuse.reused.keys().map(|id| &**id));
            contents.extend(
                tests.chain(stage.recipe.step.as_ref().map(|_| "the step")).map(|id| (&*stage.recipe.name, id)),
            );
        }
        contents
    }
}

impl Stage {
    /// A stage of which nothing is known but how it runs, and its shards.
    pub fn of(recipe: Recipe, shards: Vec<Shard>) -> Self {
        Self {
            recipe,
            position: 0,
            takes: String::new(),
            collected: false,
            unlisted: Vec::new(),
            census: None,
            environment: BTreeMap::new(),
            excusable: BTreeMap::new(),
            reuse: Reuse::default(),
            step_seeds: Vec::new(),
            step_memory: None,
            bound: 0,
            bound_reason: String::new(),
            shards,
        }
    }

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

    /// The last round that has the shard at this place.
    pub fn last_round_of(&self, shard: usize, reruns: &[Rerun]) -> Round<'_> {
        let last = self.rounds(reruns).into_iter().rfind(|round| round.shards.iter().any(|(at, _)| *at == shard));
        last.expect("the plan's own round has every shard")
    }

    /// What its step runs as: one task, or one for each seed. None if it has tests.
    pub fn tasks_of_step(&self) -> Vec<Planned> {
        tasks_of_step(&self.recipe, &self.step_seeds, self.step_memory)
    }

    /// Whether `shard` has anything to run.
    pub fn has_work(&self, shard: &Shard) -> bool {
        self.recipe.step.is_some() || !shard.tests.is_empty()
    }
}

/// As [`Stage::tasks_of_step`], before there is a plan.
pub fn tasks_of_step(recipe: &Recipe, seeds: &[u32], memory: Option<u64>) -> Vec<Planned> {
    let (name, task) = (&recipe.name, |id: String, seed| Planned { id: id.into(), seed, memory, ..Planned::default() });
    match (&recipe.step, seeds) {
        (None, _) => Vec::new(),
        (Some(_), []) => vec![task(name.to_string(), None)],
        (Some(_), seeds) => (1..).zip(seeds).map(|(at, &seed)| task(format!("{name}#{at}"), Some(seed))).collect(),
    }
}

/// The stages of all `plans`, in the configuration's order.
pub fn stages_of(plans: &[Plan]) -> Vec<(&Plan, &Stage)> {
    let mut stages: Vec<_> = plans.iter().flat_map(|plan| plan.stages.iter().map(move |stage| (plan, stage))).collect();
    stages.sort_by_key(|(_, stage)| stage.position);
    stages
}

/// The feeders that some of a build's `plans` name, and none has.
pub fn unplanned_feeders(plans: &[Plan]) -> Vec<&Feeder> {
    let mut known: BTreeSet<&Name> = plans.iter().flat_map(|plan| &plan.stages).map(|it| &it.recipe.name).collect();
    plans.iter().flat_map(|plan| &plan.feeders).filter(|feeder| known.insert(&feeder.stage)).collect()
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
