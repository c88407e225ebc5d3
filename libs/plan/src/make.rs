//! From the selected tests and their estimates to one plan for each platform.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use common::digest::Hasher;
use common::names::Name;
use common::revision::Revision;
use common::settings::BuildId;
use common::{Error, Result, output, units};

use crate::balance::{self, Limit, Shape, Unit};
use crate::config::{self, Config, Order, Recipe, Shards};
use crate::inventory::Test;
use crate::reuse::Reuse;
use crate::select::{Choice, Selection};
use crate::shape::{self, Wish};
use crate::{Depends, Feeder, LeftOut, Micros, Plan, Planned, Shard, Stage, boards};

/// For each stage, the time of each test that it takes; for a step, its one time.
pub type Estimates = Vec<Vec<Micros>>;

/// For each stage that is ordered by risk, how likely each test that it takes is to fail, from 0 to 1.
pub type Risks = Vec<Vec<f64>>;

/// How a stage's tests were listed.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub is_by_runner: bool,
    pub unlisted: Vec<LeftOut>,
    pub environment: BTreeMap<String, String>,
    /// As [`crate::inventory::Inventory::is_serial`].
    pub is_serial: bool,
}

pub struct Request<'a> {
    pub config: &'a Config,
    pub choice: &'a Choice,
    pub tests: &'a [Test],
    pub selection: &'a Selection,
    pub estimates: &'a Estimates,
    pub risks: &'a Risks,
    /// One for each stage.
    pub listings: &'a [Listing],
    /// By the stage's place.
    pub reuse: BTreeMap<usize, Reuse>,
    pub agents: Option<u32>,
    pub within: Option<Micros>,
    pub build: Option<BuildId>,
    pub revision: Revision,
    pub history: String,
}

/// A stage's tests, gathered into units in an order that the inventory's cannot change.
struct Work<'a> {
    stage: &'a config::StageConfig,
    tests: Vec<&'a Test>,
    times: Vec<Micros>,
    reuse: Option<&'a Reuse>,
    /// Places in `tests`, sorted by id.
    by_id: Vec<u32>,
    unit_of: Vec<u32>,
    units: Vec<Unit>,
    setups: Vec<&'a str>,
}

pub fn make(request: &Request) -> Result<Vec<Plan>> {
    let Request { config, choice, selection, .. } = request;
    let planned = (0..config.stages.len()).filter(|&at| choice.planned[at]);
    let works: Vec<(usize, Work)> = planned.map(|at| Ok((at, Work::gather(request, at)?))).collect::<Result<_>>()?;
    let counts = shard_counts(request, &works.iter().map(|(_, work)| work).collect::<Vec<_>>());

    let mut left_out: BTreeMap<&str, Vec<Box<str>>> = BTreeMap::new();
    for (at, reason) in &selection.left_out {
        left_out.entry(reason).or_default().push(request.tests[*at as usize].id.clone());
    }
    let left_out: Vec<LeftOut> =
        left_out.into_iter().map(|(why, tests)| LeftOut { reason: why.to_owned(), tests }).collect();

    let places = config::places_by_name(config.stages.iter().map(|stage| &stage.recipe));
    let mut plans = Vec::new();
    for platform in config::distinct(works.iter().map(|(_, work)| &work.stage.recipe.platform)) {
        let mut digest = Hasher::default();
        let own = works.iter().zip(&counts).filter(|((_, work), _)| work.stage.recipe.platform == *platform);
        let mut stages: Vec<Stage> =
            own.map(|((at, work), &shards)| work.plan(request, *at, shards, &mut digest)).collect::<Result<_>>()?;
        stages.iter_mut().for_each(|stage| stage.recipe.needs = needs(request, &places, &stage.recipe));
        plans.push(Plan {
            platform: platform.clone(),
            digest: digest.hex(),
            build: request.build.clone(),
            revision: request.revision.clone(),
            history: request.history.clone(),
            trunk: request.config.trunk.clone(),
            platforms: choice.platforms.clone(),
            min_free: config.min_free,
            min_free_at: config.min_free_at.clone(),
            prepare: config.prepare.clone(),
            stages,
            left_out: left_out.clone(),
            feeders: feeders(config, choice),
            reuses_nothing: false,
            metrics: Default::default(),
            asked: None,
        });
    }
    Ok(plans)
}

fn feeders(config: &Config, choice: &Choice) -> Vec<Feeder> {
    let selected = config.stages.iter().zip(&choice.selected).filter(|(_, selected)| **selected);
    let feeder = |recipe: &Recipe| {
        Some(Feeder { handoff: recipe.handoff.clone()?, stage: recipe.name.clone(), platform: recipe.platform.clone() })
    };
    selected.filter_map(|(stage, _)| feeder(&stage.recipe)).collect()
}

/// A stage that may have nothing to run in this build hands its own needs to those that need it. `places` are the stages'.
fn needs(request: &Request, places: &HashMap<&str, usize>, recipe: &Recipe) -> Vec<Name> {
    let Request { config, choice, selection, .. } = request;
    let (mut needs, mut next) = (recipe.needs.clone(), 0);
    let mut known: HashSet<&str> = recipe.needs.iter().map(|need| &**need).collect();
    while let Some(&at) = needs.get(next).and_then(|need| places.get(&**need)) {
        let need = &config.stages[at].recipe;
        if !choice.planned[at] || (need.step.is_none() && selection.taken[at].is_empty()) {
            needs.extend(need.needs.iter().filter(|&need| known.insert(need)).cloned());
        }
        next += 1;
    }
    needs
}

fn shard_counts(request: &Request, works: &[&Work]) -> Vec<usize> {
    let has_goal = request.agents.is_some() || request.within.is_some();
    let fixed = |work: &Work| match work.stage.shards {
        _ if work.stage.recipe.step.is_some() => Some(1),
        Some(Shards::Fixed(count)) => Some(count as usize),
        None if !has_goal => Some(1),
        None | Some(Shards::Auto) => None,
    };
    let wish = |work: &&Work<'_>| {
        let last_pin = work.units.iter().filter_map(|unit| unit.pin).max();
        last_pin.map_or(1, |pin| pin as usize + 1)
    };
    let open = works.iter().filter(|work| fixed(work).is_none());
    let wishes: Vec<Wish> = open.map(|work| Wish { units: &work.units, shape: work.shape(wish(work)) }).collect();
    let fewest = |wish: &Wish| request.within.map_or(usize::MAX, |limit| wish.fewest_within(limit));
    let caps: Vec<usize> = wishes.iter().map(fewest).collect();
    let spoken_for: usize = works.iter().filter(|work| !work.tests.is_empty()).filter_map(|work| fixed(work)).sum();
    let mut chosen = match (request.agents, request.within) {
        (Some(agents), _) => shape::share_agents(&wishes, &caps, (agents as usize).saturating_sub(spoken_for)),
        (None, Some(_)) => caps,
        (None, None) => shape::share_agents(&wishes, &caps, 0),
    }
    .into_iter();
    works.iter().filter_map(|work| fixed(work).or_else(|| chosen.next())).collect()
}

impl<'a> Work<'a> {
    fn gather(request: &'a Request, at: usize) -> Result<Self> {
        let (stage, reuse) = (&request.config.stages[at], request.reuse.get(&at));
        let tests: Vec<&Test> = request.selection.taken[at].iter().map(|&at| &request.tests[at as usize]).collect();
        let (mut times, mut risks) =
            (request.estimates[at].clone(), request.risks.get(at).cloned().unwrap_or_default());
        if let Some(reuse) = reuse {
            if stage.recipe.step.is_some() {
                times[0] = reuse.weight_of_step(times[0]);
            }
            times.iter_mut().zip(&tests).for_each(|(time, test)| *time = reuse.weight_of(&test.id, *time));
            risks
                .iter_mut()
                .zip(&tests)
                .filter(|(_, test)| reuse.expected.contains_key(&test.id))
                .for_each(|(risk, _)| *risk = 0.0);
        }
        times.iter_mut().zip(&tests).filter(|(_, test)| test.traits().is_stand_in).for_each(|(time, _)| *time = 1);
        let mut by_id: Vec<(&str, u32)> = tests.iter().map(|test| &*test.id).zip(0..).collect();
        by_id.sort();
        let by_id: Vec<u32> = by_id.into_iter().map(|(_, place)| place).collect();

        let (mut units, mut unit_of) = (Vec::<Unit>::new(), vec![0; tests.len()]);
        let (mut groups, mut numbers, mut setups) = (HashMap::new(), HashMap::new(), Vec::new());
        for &place in &by_id {
            let test = tests[place as usize];
            if let Some(pin) = test.traits().pin.filter(|pin| !(1..=config::MOST_SHARDS).contains(pin)) {
                let (most, id) = (config::MOST_SHARDS, &test.id);
                let message = format!("can have up to {most} shards, but {id} is pinned to shard {pin}");
                return Err(request.config.error_in(stage, message).hint("change the pin, which counts from 1"));
            }
            let (group, pin) = (test.traits().group.as_deref(), test.traits().pin.map(|pin| pin - 1));
            let index = group.map_or(units.len(), |group| *groups.entry(group).or_insert(units.len()));
            if index == units.len() {
                units.push(Unit { time: 0, pin, setup: None, position: place, risk: 0 });
            }
            let unit = &mut units[index];
            if let (Some(own), Some(other)) = (pin, unit.pin.filter(|&other| Some(other) != pin)) {
                let (group, id) = (group.unwrap_or_default(), &test.id);
                let message = format!("the group {group} has two pins: {} and, on {id}, {}", other + 1, own + 1);
                return Err(Error::bad_input(message).hint("a group stays on one worker, so give it one pin"));
            }
            // A group stays together, so it counts as having one setup.
            if let Some(setup) = test.setup(&stage.setups).filter(|_| unit.setup.is_none()) {
                unit.setup = Some(*numbers.entry(setup).or_insert_with(|| {
                    setups.push(setup);
                    setups.len() as u32 - 1
                }));
            }
            let risk = risks.get(place as usize).copied().unwrap_or(0.0);
            unit.risk = unit.risk.saturating_add((risk * f64::from(balance::CERTAIN)) as u32).min(balance::CERTAIN);
            unit.pin = unit.pin.or(pin);
            unit.time += times[place as usize].max(1);
            unit.position = unit.position.min(place);
            unit_of[place as usize] = index as u32;
        }
        Ok(Self { stage, tests, times, reuse, by_id, unit_of, units, setups })
    }

    /// The boards that each unit feeds, if the stage does so by tag.
    fn boards_of_units(&self) -> Option<Vec<Vec<String>>> {
        let handoff = self.stage.recipe.handoff.as_ref().filter(|handoff| handoff.by_tag)?;
        let mut members = vec![Vec::new(); self.units.len()];
        self.tests.iter().zip(&self.unit_of).for_each(|(&test, &unit)| members[unit as usize].push(test));
        Some(members.iter().map(|tests| boards::fed_by(handoff, tests.iter().copied())).collect())
    }

    fn shape(&self, shards: usize) -> Shape {
        let recipe = &self.stage.recipe;
        Shape { shards, workers: recipe.workers as usize, setup_time: crate::micros(recipe.setup_seconds) }
    }

    fn plan(&self, request: &Request, position: usize, shards: usize, digest: &mut Hasher) -> Result<Stage> {
        let recipe = &self.stage.recipe;
        let pins =
            self.by_id.iter().map(|&place| self.tests[place as usize]).filter_map(|it| Some((it, it.traits().pin?)));
        if let Some((test, pin)) = pins.into_iter().find(|&(_, pin)| pin as usize > shards) {
            let message = format!("has {}, but {} is pinned to shard {pin}", output::count(shards, "shard"), test.id);
            let hint = "add shards or change the pin; a pin counts from 1, and pytest's marker shard(N) from 0";
            return Err(request.config.error_in(self.stage, message).hint(hint));
        }
        let (count, shape) = (shards, self.shape(shards.max(1)));
        let mut lists = match self.boards_of_units() {
            Some(boards) => balance::apart(&self.units, &boards, shape),
            None => balance::balance(&self.units, shape),
        };
        if recipe.order == Order::Risk {
            lists = balance::risky_first(&self.units, lists, shape);
        }
        let mut shards = self.shards(&lists, shape, digest);
        shards.truncate(count);
        let (mut bound, limit) = balance::lower_bound(&self.units, shape);
        if recipe.step.is_some() {
            (bound, shards[0].micros) = (self.times[0], self.times[0]);
        }
        Ok(Stage {
            recipe: recipe.clone(),
            position,
            takes: self.takes(),
            collected: request.listings[position].is_by_runner,
            unlisted: request.listings[position].unlisted.clone(),
            census: request.selection.censuses[position].clone(),
            environment: request.listings[position].environment.clone(),
            excusable: BTreeMap::new(),
            reuse: self.reuse.cloned().unwrap_or_default(),
            step_seeds: Vec::new(),
            step_memory: None,
            bound,
            bound_reason: self.explain(limit, shape),
            shards,
        })
    }

    fn shards(&self, lists: &[Vec<u32>], shape: Shape, digest: &mut Hasher) -> Vec<Shard> {
        let is_by_risk = self.stage.recipe.order == Order::Risk;
        let leading = if is_by_risk { balance::lead_of_queue(&self.units, shape) } else { Vec::new() };
        let leads: HashMap<u32, u32> = leading.into_iter().zip(0..).collect();
        // Each unit's shard, and its rank there. One worker needs no group side by side, so a setup's units rank alike.
        let mut slots = vec![(0u32, 0u32); self.units.len()];
        for (shard, list) in (0..).zip(lists) {
            let same_rank = |a: &u32, b: &u32| {
                shape.workers == 1 && !is_by_risk && self.units[*a as usize].setup == self.units[*b as usize].setup
            };
            for (rank, run) in (0..).zip(list.chunk_by(same_rank)) {
                run.iter().for_each(|&unit| slots[unit as usize] = (shard, rank));
            }
        }
        digest.field(self.stage.recipe.shard_name(shape.shards - 1).as_bytes());
        for &place in &self.by_id {
            digest.field(self.tests[place as usize].id.as_bytes());
            digest.update(&slots[self.unit_of[place as usize] as usize].0.to_le_bytes());
        }
        // Each shard's tests, by their rank and their place in `self.tests`.
        let mut ranked: Vec<Vec<(u32, u32)>> = lists.iter().map(|list| Vec::with_capacity(list.len())).collect();
        for (place, &unit) in (0..).zip(&self.unit_of) {
            let (shard, rank) = slots[unit as usize];
            ranked[shard as usize].push((rank, place));
        }
        let by_tag = self.stage.recipe.handoff.as_ref().filter(|handoff| handoff.by_tag);
        let shard = |(index, mut own): (usize, Vec<(u32, u32)>)| {
            own.sort_unstable();
            let places = own.iter().map(|&(_, place)| place as usize);
            let tests = places.clone().map(|place| self.tests[place]);
            Shard {
                name: self.stage.recipe.shard_name(index),
                micros: balance::finish(&self.units, &lists[index], shape),
                tests: places.map(|place| self.planned(place, leads.get(&self.unit_of[place]).copied())).collect(),
                boards: by_tag.map(|handoff| boards::fed_by(handoff, tests)).unwrap_or_default(),
            }
        };
        ranked.into_iter().enumerate().map(shard).collect()
    }

    fn planned(&self, place: usize, lead: Option<u32>) -> Planned {
        let (test, unit, recipe) = (self.tests[place], self.units[self.unit_of[place] as usize], &self.stage.recipe);
        let traits = test.traits();
        let depends = || Depends {
            inputs: traits.inputs.clone(),
            is_unwatched: traits.is_unwatched,
            definition: traits.definition.clone(),
        };
        Planned {
            id: test.id.clone(),
            micros: self.times[place],
            group: traits.group.as_deref().map(Box::from),
            setup: unit.setup.map(|setup| self.setups[setup as usize].into()),
            pinned: unit.pin.is_some(),
            seed: traits.seed,
            case: traits.case.as_deref().map(Box::from),
            timeout_seconds: traits.timeout_seconds,
            memory: recipe.rules.memory.and(traits.memory),
            lead,
            depends: recipe.reuse.as_ref().map(|_| depends()).filter(|it| *it != Depends::default()).map(Box::new),
        }
    }

    fn takes(&self) -> String {
        let tags = self.stage.tags.as_ref().map(|(_, text)| format!("whose tags match `{text}`"));
        let paths =
            (!self.stage.paths.is_empty()).then(|| format!("whose ids match `{}`", self.stage.paths.join("` or `")));
        let filters: Vec<String> = tags.into_iter().chain(paths).collect();
        if self.stage.recipe.step.is_some() {
            "no tests, since it is a step".to_owned()
        } else if filters.is_empty() {
            "every test that is left".to_owned()
        } else {
            format!("tests {}", filters.join(" and "))
        }
    }

    fn explain(&self, limit: Limit, shape: Shape) -> String {
        match limit {
            _ if self.stage.recipe.step.is_some() => "the step itself".to_owned(),
            Limit::Total => {
                let total = units::show_seconds(crate::seconds(self.times.iter().sum()));
                let setups: BTreeSet<_> = self.units.iter().filter_map(|unit| unit.setup).collect();
                let setups = (!setups.is_empty()).then(|| format!(" and {}", output::count(setups.len(), "setup")));
                let workers = output::count(shape.shards * shape.workers, "worker");
                format!("{total} of tests{} on {workers}", setups.unwrap_or_default())
            }
            Limit::Longest(unit) => {
                let test = self.tests[self.units[unit].position as usize];
                let name =
                    test.traits().group.as_ref().map_or(format!("test {}", test.id), |group| format!("group {group}"));
                format!("the {name}, which no number of machines will shorten")
            }
            Limit::Crowded(count) => format!("one worker having to take {count} of the longest units"),
            Limit::Pins(shard) => format!("the tests pinned to {}", self.stage.recipe.shard_name(shard)),
        }
    }
}
