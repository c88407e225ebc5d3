//! Watches the stages that others need, at a cost that does not grow with how many wait or have passed.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use common::{Result, settings};
use plan::Plan;
use plan::config::Recipe;
use results::needs::{self, Needs, Standing};
use results::verdict::LeaseHolder;

use super::dir::BuildDir;
use super::liveness::WhenInDoubt;
use super::view::BuildView;

/// A death shows later than this anyway, unless it is on this machine.
const LEASES_EVERY: Duration = Duration::from_secs(3);

pub struct NeedsWatch<'a> {
    view: BuildView<'a>,
    /// The stages that had passed when they were last read. That spares reading them, but lets nothing start.
    passed: BTreeSet<String>,
    /// The ids of the runs that nobody held any longer, though they had recorded no end.
    killed: BTreeSet<String>,
    next_look_at_leases: Instant,
}

impl<'a> NeedsWatch<'a> {
    pub fn new(build: &'a BuildDir, plans: Vec<Plan>) -> Self {
        Self {
            view: BuildView::new(build, plans),
            passed: BTreeSet::new(),
            killed: BTreeSet::new(),
            next_look_at_leases: Instant::now(),
        }
    }

    /// Whether `recipe` may start.
    pub fn decide(&mut self, recipe: &Recipe) -> Result<Needs> {
        if recipe.needs.is_empty() {
            return Ok(Needs::Met);
        }
        let mut stages = needs::deciding_stages(&self.view.facts().plans, recipe);
        // What its needs need matters only while they have not passed.
        match self.standing(&stages)?.decide(recipe) {
            Needs::Waiting(_) => stages.extend(needs::needed_stages(&self.view.facts().plans, &[recipe], &self.passed)),
            decided => return Ok(decided),
        }
        Ok(self.standing(&stages)?.decide(recipe))
    }

    /// One look for all of `recipes`. For each that can do nothing but wait, a shard that it waits for. The others may
    /// be ready, cancelled, or waiting for the dead: [`NeedsWatch::decide_minding_deaths`] tells.
    pub fn held_up(&mut self, recipes: &[&Recipe]) -> Result<Vec<Option<String>>> {
        let stages = needs::needed_stages(&self.view.facts().plans, recipes, &self.passed);
        if stages.is_empty() {
            return Ok(vec![None; recipes.len()]);
        }
        let standing = self.standing(&stages)?;
        let awaited =
            |recipe: &&Recipe| if let Needs::Waiting(shards) = standing.decide(recipe) { shards } else { Vec::new() };
        let awaited: Vec<_> = recipes.iter().map(awaited).collect();
        let holders = |shards: &[needs::AwaitedShard]| -> Vec<LeaseHolder> {
            shards.iter().filter(|it| it.open_run.is_some()).map(|it| LeaseHolder::Shard(it.name.clone())).collect()
        };
        if Instant::now() >= self.next_look_at_leases {
            let all: BTreeSet<LeaseHolder> = awaited.iter().flat_map(|shards| holders(shards)).collect();
            self.view.look_at_leases(&Vec::from_iter(all), WhenInDoubt::CountAsDead)?;
            self.next_look_at_leases = Instant::now() + LEASES_EVERY;
        }
        let (facts, attempt) = (self.view.facts(), settings::attempt()?);
        let held_up = recipes.iter().zip(awaited).map(|(recipe, shards)| {
            let is_cancelled = facts.cancellations.iter().any(|it| it.stops(Some(&recipe.platform), attempt));
            let has_news = is_cancelled || holders(&shards).iter().any(|it| facts.liveness.is_known_dead(it));
            shards.into_iter().next().filter(|_| !has_news).map(|shard| shard.name)
        });
        Ok(held_up.collect())
    }

    /// As [`NeedsWatch::decide`], but a shard that `run` began and nobody holds will never end. That can take half a
    /// lease to tell.
    pub fn decide_minding_deaths(&mut self, recipe: &Recipe) -> Result<Needs> {
        let (needs, known) = (self.decide(recipe)?, self.killed.len());
        let Needs::Waiting(shards) = &needs else { return Ok(needs) };
        for (shard, run) in shards.iter().filter_map(|it| Some((&it.name, it.open_run.as_ref()?))) {
            let holder = [LeaseHolder::Shard(shard.clone())];
            self.view.look_at_leases(&holder, WhenInDoubt::Wait)?;
            self.killed.extend(self.view.facts().liveness.is_known_dead(&holder[0]).then(|| run.clone()));
        }
        // One that has just ended is found so by reading again.
        if self.killed.len() > known { self.decide(recipe) } else { Ok(needs) }
    }

    /// Whether a look has found that the open run of `shard` will never end.
    pub fn is_killed(&self, shard: &needs::AwaitedShard) -> bool {
        shard.open_run.as_ref().is_some_and(|run| self.killed.contains(run))
    }

    /// The stages that had passed at the last look.
    pub fn passed(&self) -> &BTreeSet<String> {
        &self.passed
    }

    fn standing(&mut self, stages: &BTreeSet<String>) -> Result<Standing<'_>> {
        self.view.narrow_to(stages)?;
        let standing = Standing::of(self.view.facts(), stages, settings::attempt()?, &self.killed)?;
        for stage in stages {
            match standing.is_met(stage) {
                true => self.passed.insert(stage.clone()),
                false => self.passed.remove(stage),
            };
        }
        Ok(standing)
    }
}
