//! How far a build has come: each shard's status, with no words for it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use common::names::Name;
use common::{Error, Result};
use plan::config::{self, Recipe};
use plan::{Plan, Stage};

use super::facts::{Facts, Recorded};
use super::status::{Reason, Status};
use super::tally::{self, ShardTally};
use crate::journal::{Cancellation, Run};

pub struct BuildProgress<'a> {
    pub platforms: Vec<PlatformVerdict<'a>>,
    /// Each after those that it needs.
    pub shards: Vec<ShardTally<'a>>,
    /// Those in force.
    pub cancellations: Vec<&'a Cancellation>,
    /// The stages that will not let others start, each with the one that has not passed: itself, or for a stage with
    /// `always`, one that it needs.
    lost: HashMap<&'a str, &'a Name>,
    /// Each stage's places in `shards`.
    places: HashMap<&'a str, std::ops::Range<usize>>,
}

#[derive(Debug)]
pub struct PlatformVerdict<'a> {
    pub name: &'a Name,
    pub status: Status,
    pub has_plan: bool,
}

impl<'a> BuildProgress<'a> {
    pub fn of(facts: &'a Facts) -> Result<Self> {
        Self::of_stages(facts, &|_| true, 0, &BTreeSet::new())
    }

    /// As if the build had only some stages, and had reached at least `least_attempt`. The runs with the ids in `killed`
    /// will never end.
    pub fn of_stages(
        facts: &'a Facts,
        is_wanted: &dyn Fn(&Name) -> bool,
        least_attempt: u32,
        killed: &BTreeSet<String>,
    ) -> Result<Self> {
        let mut stages = plan::stages_of(&facts.plans);
        stages.retain(|(_, stage)| is_wanted(&stage.recipe.name));
        let runs: Vec<&Run> = facts.runs.iter().map(|it| &it.run).filter(|run| is_wanted(&run.stage)).collect();
        refuse_other_plans(facts, &stages, &runs)?;
        let attempt = runs.iter().map(|run| run.attempt).fold(least_attempt, u32::max);
        let cancellations: Vec<_> = facts.cancellations.iter().filter(|it| it.attempt >= attempt).collect();
        let cancelled = |platform: &str| cancellations.iter().find(|it| it.stops(Some(platform), attempt)).copied();

        let recipes: Vec<&Recipe> = stages.iter().map(|(_, stage)| &stage.recipe).collect();
        let mut runs_of: HashMap<&str, Vec<&Recorded>> = HashMap::new();
        facts.runs.iter().for_each(|it| runs_of.entry(&it.run.stage).or_default().push(it));
        let mut progress = Self {
            platforms: Vec::new(),
            shards: Vec::new(),
            cancellations: Vec::new(),
            lost: HashMap::new(),
            places: HashMap::new(),
        };
        for at in config::all_in_order_of_needs(&recipes) {
            let (recipe, own) = (recipes[at], runs_of.get(&*recipes[at].name).map_or(&[][..], Vec::as_slice));
            let (reason, need) = (cancelled(&recipe.platform).map(|it| &*it.reason), progress.failed_need(recipe));
            let mut shards = tally::of_stage(facts, stages[at], own, reason, need.filter(|_| !recipe.always));
            progress.mark_outdated(recipe, &mut shards);
            let is_lost = |it: &ShardTally| {
                (it.status() >= Status::Cancelled && (it.round.ended || !it.round.begun))
                    || matches!(it.reason, Reason::Outdated(_))
                    || it.open_run().is_some_and(|run| killed.contains(&run.id))
            };
            let blamed = shards.iter().any(is_lost).then_some(&recipe.name).or(need.filter(|_| recipe.always));
            progress.lost.extend(blamed.map(|blamed| (&*recipe.name, blamed)));
            progress.places.insert(&recipe.name, progress.shards.len()..progress.shards.len() + shards.len());
            progress.shards.extend(shards);
        }

        let expected = facts.plans.iter().flat_map(|plan| plan.platforms.iter().chain([&plan.platform]));
        for name in config::distinct(expected.chain(runs.iter().map(|run| &run.platform))) {
            let has_plan = facts.plans.iter().any(|plan| plan.platform == *name);
            let own = progress.shards.iter().filter(|shard| shard.recipe.platform == *name);
            let is_disowned =
                |(plan, it): &(&Plan, &Stage)| plan.platform == *name && crate::reuse::is_disowned(it, &cancellations);
            let status = match (has_plan, cancelled(name)) {
                _ if stages.iter().any(is_disowned) => own.map(ShardTally::status).fold(Status::Cancelled, Status::max),
                (true, _) => own.map(ShardTally::status).max().unwrap_or(Status::Passed),
                (false, Some(_)) => Status::Cancelled,
                (false, None) => Status::Unfinished,
            };
            progress.platforms.push(PlatformVerdict { name, status, has_plan });
        }
        Ok(Self { cancellations, ..progress })
    }

    /// Whether nothing more is to run.
    pub fn has_ended(&self) -> bool {
        let is_over = |it: &ShardTally| it.round.ended || (!it.round.begun && it.status() == Status::Cancelled);
        self.platforms.iter().all(|it| it.has_plan || it.status == Status::Cancelled) && self.shards.iter().all(is_over)
    }

    /// The first stage that `recipe` needs, itself or through one with `always`, and that has failed or was cancelled.
    pub fn failed_need(&self, recipe: &Recipe) -> Option<&'a Name> {
        recipe.needs.iter().find_map(|need| self.lost.get(&**need).copied())
    }

    pub fn shards_of(&self, stage: &str) -> &[ShardTally<'a>] {
        self.places.get(stage).map_or(&[], |places| &self.shards[places.clone()])
    }

    /// By their ids, the runs that a stage which gathers is made from: those of its needs that count and have ended.
    pub fn runs_to_gather(&self, recipe: &Recipe) -> BTreeMap<&'a str, &'a Run> {
        let runs = recipe.gathered_needs().iter().flat_map(|need| self.shards_of(need)).flat_map(ShardTally::last_runs);
        runs.filter(|run| run.end.is_some()).map(|run| (&*run.id, run)).collect()
    }

    fn mark_outdated(&self, recipe: &Recipe, shards: &mut [ShardTally]) {
        let due = self.runs_to_gather(recipe);
        for shard in shards.iter_mut().filter(|it| !due.is_empty() && it.reason == Reason::Passed) {
            let missed_by = |own: &Run| due.values().find(|run| own.gathered.binary_search(&run.id).is_err());
            let missed = shard.last_runs().find_map(missed_by);
            shard.reason = missed.map_or(Reason::Passed, |run| Reason::Outdated(run.stage.clone()));
        }
    }

    /// Its shards, in the configuration's order.
    pub fn into_shards_as_configured(self, facts: &Facts) -> Vec<ShardTally<'a>> {
        let places = config::places_by_name(plan::stages_of(&facts.plans).into_iter().map(|(_, stage)| &stage.recipe));
        let mut shards = self.shards;
        shards.sort_by_cached_key(|shard| places.get(&*shard.recipe.name).copied());
        shards
    }
}

fn refuse_other_plans(facts: &Facts, stages: &[(&Plan, &Stage)], runs: &[&Run]) -> Result<()> {
    let is_foreign =
        |stage: &Name, digest: &str| stages.iter().any(|(plan, it)| it.recipe.name == *stage && plan.digest != digest);
    let is_of_another =
        |run: &&Run| facts.plans.iter().any(|plan| plan.platform == run.platform && plan.digest != run.plan);
    let run = runs.iter().copied().find(is_of_another);
    let run = run.map(|run| format!("the results of {} from {}", run.shard.as_deref().unwrap_or(&run.stage), run.host));
    let rerun =
        facts.reruns.iter().find(|it| is_foreign(&it.stage, &it.plan)).map(|it| format!("the reruns of {}", it.stage));
    match run.or(rerun) {
        None => Ok(()),
        Some(what) => Err(Error::bad_input(format!(
            "{what} belong to a different plan than the one in the build directory"
        ))
        .hint(
            "make the plan once and copy the build directory to every machine, or give each the same tests and timings",
        )),
    }
}
