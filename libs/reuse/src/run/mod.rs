//! Reuse in one run: `check` says which tasks need not run, `watching` takes in what the others do, and `ending` leaves
//! their trials for `update`. `remembering` keeps and puts back the files of a stage that hands them on.

mod check;
mod ending;
mod remembering;
mod watching;

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::SystemTime;

use common::Result;
use plan::{Plan, Planned, Stage};
use results::journal::{Finished, JournalEntry, Run};
use store::builds::BuildDir;

use crate::conclusion::Seen;
use crate::declared::Declared;
use crate::input::Kind;
use crate::kept::{Keeper, Printed};
use crate::machine::{Environment, Machine};
use crate::products::Users;
use crate::record_dir::{RecordDir, for_a_shard};
use crate::records::{Left, Record, SetId, Standing, Subject, Trial};
use crate::rules::Traces;
pub use crate::rules::WatchId;
use crate::settings::{Given, Settings};

pub struct Start<'a, 'r> {
    pub build: &'a BuildDir,
    pub plan: &'a Plan,
    pub stage: &'a Stage,
    /// As [`Stage::tasks_of_step`].
    pub tasks_of_step: &'a [Planned],
    pub run: &'r Run,
    /// The directories and files that its `outputs` name before their wildcards.
    pub outputs: Vec<PathBuf>,
    /// What every command of the run gets.
    pub variables: &'r [(&'static str, OsString)],
    /// Whether the runner is behind a wrapper, and starts its watcher itself.
    pub is_inside: bool,
    /// What the runner's traces take for granted: its name, and its state.
    pub premise: Option<(&'static str, String)>,
}

pub struct RunReuse<'a> {
    build: &'a BuildDir,
    stage: &'a Stage,
    run: Run,
    subjects: HashMap<&'a str, Subject<'a>>,
    /// Its table holds the sets of this run too.
    record: Record,
    /// `None` with no root.
    record_dir: Option<RecordDir>,
    machine: Machine,
    declared: Declared<'a>,
    given: Given,
    /// `None` behind a wrapper.
    settings: Option<Rc<Settings>>,
    /// What was asked there, and the last answers.
    asked_inside: Vec<&'a str>,
    standings_inside: Option<HashMap<&'a str, Standing>>,
    fates: HashMap<&'a str, Fate>,
    /// The tests of which a `rerun` has found a result in this build.
    asked_again: HashSet<String>,
    /// The groups and lone tests that run unwatched.
    unwatched: HashSet<(bool, &'a str)>,
    /// What each test has tried in this run that a watcher forbids.
    hindered: HashMap<&'a str, String>,
    traces: Traces,
    /// Set if the stage is remembered.
    keeper: Option<Keeper>,
    printed: HashMap<WatchId, Printed>,
    /// The names of the files that have been put back.
    put_back: HashSet<String>,
    /// Set once no task is to come.
    concluded: Option<HashMap<&'a str, Concluded>>,
    /// On the clock of the checkout's file system.
    began_here: Option<SystemTime>,
}

/// What the check has found of a test.
struct Fate {
    /// The error is a clause.
    declared: Result<Vec<SetId>, String>,
    standing: Standing,
    /// The build that it could have been reused from.
    audit: Option<String>,
    /// The passes that hold, although it runs.
    doubted: Vec<Trial>,
    /// Why what it left is not put back, as a clause.
    refusal: Option<String>,
}

/// What a test that has run is recorded with.
struct Concluded {
    seen: Seen,
    left: Option<Box<Left>>,
}

fn unit_of(test: &Planned) -> (bool, &str) {
    test.group.as_deref().map_or((false, &test.id), |group| (true, group))
}

fn users_of(build: &BuildDir, plan: &Plan, stage: &Stage, record: &Record) -> Users {
    let needs_it = |other: &&Stage| {
        plan::config::all_needs(&other.recipe, plan.stages.iter().map(|it| &it.recipe)).contains(&*stage.recipe.name)
    };
    let (later, products) =
        (plan.stages.iter().filter(needs_it), HashSet::<_>::from_iter(record.table.names_of(Kind::Room)));
    let watched = later.clone().filter(|it| it.recipe.reuse.is_some() && !products.is_empty());
    let read_in = |(record, _): (Record, _)| {
        Vec::from_iter(record.table.names_of(Kind::Content).filter(|name| products.contains(name)).cloned())
    };
    Users {
        has_later_stage: later.count() > 0,
        wanted: watched.filter_map(|it| for_a_shard(build, plan, it)).flat_map(read_in).collect(),
        of_tasks: record.table.names_of(Kind::Task).cloned().collect(),
    }
}

fn with_results(build: &BuildDir, stage: &Stage) -> Result<HashSet<String>> {
    let mut ids = HashSet::new();
    for name in stage.shards.iter().map(|shard| &*shard.name).chain([&*stage.recipe.name]) {
        for run in build.records_of(name)? {
            let entries = build.recorded(name, &run.id)?.map(|it| it.entries).unwrap_or_default();
            ids.extend(entries.iter().filter_map(JournalEntry::finished).map(|result| result.id.to_string()));
        }
    }
    Ok(ids)
}

impl<'a> RunReuse<'a> {
    /// `None` if the stage has no `reuse`, or nothing can be reused or recorded. The tests run all the same.
    pub fn begin(start: Start<'a, '_>) -> Option<Self> {
        let name = start.run.name();
        Self::try_to_begin(start)
            .inspect_err(|why| log::warn!("{why}; {name} reuses nothing, and records no pass"))
            .ok()?
    }

    fn try_to_begin(start: Start<'a, '_>) -> Result<Option<Self>> {
        let Start { build, plan, stage, tasks_of_step, run, outputs, variables, is_inside, premise } = start;
        let recipe = &stage.recipe;
        let Some(rules) = &recipe.reuse else { return Ok(None) };
        let Some((mut record, record_dir)) = for_a_shard(build, plan, stage) else { return Ok(None) };
        let own = variables.iter().map(|(name, value)| (name.into(), value.clone()));
        let environment =
            Environment::with(stage.environment.iter().map(|(name, value)| (name.into(), value.into())).chain(own));
        let needs = plan::config::all_needs(recipe, plan.stages.iter().map(|it| &it.recipe));
        let mut machine = Machine::new(&environment, &rules.ignore, needs);
        machine.places.refuse_ignored_checkout()?;
        let tasks = || stage.shards.iter().flat_map(|shard| &shard.tests).chain(tasks_of_step);
        let subjects: HashMap<_, _> = Subject::of_planned(tasks()).into_iter().map(|it| (it.id, it)).collect();
        machine.tasks = subjects.values().map(|it| (it.id.to_owned(), it.state())).collect();
        machine.products.users = users_of(build, plan, stage, &record);
        machine.products.is_remembering = recipe.remembers();
        let keeper = recipe.remembers().then(|| Keeper::of_stage(plan, recipe, &outputs, build, run)).transpose()?;
        keeper.iter().for_each(|keeper| keeper.adopt_what_runs_have_left(&record, &mut machine));
        let given = Given::of(recipe, run.command.as_deref(), &machine.places)?.presuming(premise);
        let here = || given.with(machine.variables.clone(), None, machine.places.place(), &mut record.table);
        let settings = (!is_inside).then(here).map(Rc::new);
        let is_unwatched = |test: &&Planned| !subjects[&*test.id].is_watched || record.is_hindered(&test.id);
        let unwatched = tasks().filter(is_unwatched).map(unit_of).collect();
        Ok(Some(Self {
            build,
            stage,
            run: run.clone(),
            subjects,
            record,
            record_dir,
            declared: Declared::new(recipe),
            given,
            settings,
            asked_inside: Vec::new(),
            standings_inside: None,
            fates: HashMap::new(),
            asked_again: if run.round > 0 { with_results(build, stage)? } else { HashSet::new() },
            unwatched,
            hindered: HashMap::new(),
            traces: Traces::default(),
            keeper,
            printed: HashMap::new(),
            put_back: HashSet::new(),
            concluded: None,
            began_here: sys::clock::server_now(machine.places.here()).ok(),
            machine,
        }))
    }

    pub fn is_inside(&self) -> bool {
        self.settings.is_none()
    }

    pub fn is_watched(&self, test: &Planned) -> bool {
        !self.unwatched.contains(&unit_of(test))
    }

    /// From now on it runs unwatched, with its group. `what` it has tried is a clause.
    pub fn hinder(&mut self, test: &'a Planned, what: &str) {
        self.unwatched.insert(unit_of(test));
        self.hindered.insert(&test.id, what.to_owned());
    }

    /// Says in a test's result why it has run.
    pub fn add_to(&self, result: &mut Finished) {
        if let Some(fate) = self.fates.get(&*result.id).filter(|_| result.reused.is_none()) {
            (result.audit, result.not_reused) = (fate.audit.clone(), fate.standing.why_missed());
        }
    }
}
