//! From a configuration to plans: collect, select, estimate, balance.

use std::path::Path;
use std::time::Duration;

use common::names::Name;
use common::revision::Revision;
use common::{Error, Result, secrets, settings};
use history::estimates;
use history::outcomes::{Branch, Outcomes};
use history::precedents::Precedents;
use history::times::History;
use plan::config::{self, Config, Narrowing};
use plan::inventory::Test;
use plan::patterns::Patterns;
use plan::select::{self, Choice, Selection};
use plan::{Estimates, Plan, Request};

use crate::{configuration, summary};

/// As the options of `make`.
#[derive(Default)]
pub struct Wishes<'a> {
    /// These four are in the configuration already.
    pub config: Option<&'a Path>,
    pub runner: Option<&'a str>,
    pub command: Option<&'a str>,
    pub targets: &'a [String],
    pub sets: &'a [Name],
    pub narrowing: Narrowing,
    /// Set for `test`, whose plan has the stages that the chosen tasks need too.
    pub patterns: Option<&'a [String]>,
    pub tests: Option<&'a Path>,
    pub timings: Option<&'a Path>,
    pub outcomes: Option<&'a Path>,
    pub agents: Option<u32>,
    pub within: Option<Duration>,
    pub seed: Option<u64>,
    pub no_reuse: bool,
    pub allow_empty: bool,
}

pub type Planned = (Vec<Plan>, reuse::Prediction);

pub fn plan(mut config: Config, wishes: &Wishes) -> Result<Planned> {
    for stage in config.stages.iter_mut().filter(|stage| stage.recipe.step.is_none()) {
        stage.recipe.properties = config.metrics.of_names.keys().cloned().collect();
    }
    let known_runners = runners::table::known();
    refuse(config.unhonoured_keys(&known_runners))?;
    refuse_secrets(wishes)?;
    let mut choice = select::choose(&config, wishes.sets, &wishes.narrowing)?;
    let patterns = wishes.patterns.map(|texts| Patterns::new(texts, &config, &mut choice));
    let is_at_desk = patterns.is_some();
    if is_at_desk {
        build_with_cmake(&config, &choice)?;
    }
    let name = store::history::name(config.name.as_deref());
    // The history is read while the tests are listed.
    let (history, collected) = std::thread::scope(|scope| {
        let history = scope.spawn(|| load_times(&config, wishes.timings, &name));
        let collected = runners::collection::collect(&config, &choice, wishes.tests, wishes.allow_empty);
        (history.join().expect("reading a history does not panic"), collected)
    });
    let (mut collected, history) = (collected?, history?);
    if is_at_desk {
        collected.pool.tests.iter_mut().for_each(Test::unpin);
        let serial = config.stages.iter_mut().zip(&collected.listings).filter(|(_, listing)| listing.is_serial);
        serial.for_each(|(stage, _)| stage.trade_workers_for_shards());
    }
    let config = &config;
    let outcomes = store::outcomes::load(wishes.outcomes, &name);
    let ids = collected.pool.tests.iter().map(|test| &*test.id);
    for entry in history::precedents::Quarantine::new(&config.excuses.quarantine).unmatched(ids) {
        log::warn!("quarantine: {entry:?} matches no test");
    }
    let mut selection = select::select(config, &choice, &collected.pool).map_err(configuration::all_of)?;
    selection.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    let tests = &mut collected.pool.tests;
    let unhonoured = |(stage, taken): (_, &Vec<u32>)| {
        taken.iter().find_map(|&test| config.unhonoured_key_of(stage, &tests[test as usize], &known_runners))
    };
    refuse(config.stages.iter().zip(&selection.taken).filter_map(unhonoured).collect())?;
    summary::warn_of_unused_memory(config, tests, &selection);
    let mut estimates = estimate(config, &choice, tests, &selection, &history);
    let has_memory = config.stages.iter().any(|stage| stage.recipe.rules.memory.is_some());
    let history = Some(history).filter(|_| has_memory).unwrap_or_default();
    let seed = wishes.seed.unwrap_or_else(usual_seed);
    plan::seeds::expand(config, seed, tests, &mut selection, &mut estimates)?;
    patterns.iter().try_for_each(|it| it.narrow(config, tests, (&mut choice, &mut selection, &mut estimates)))?;
    let branch = Branch::of(common::checkout::revision());
    let risks_by = |outcomes: &Outcomes| history::risk::of_stages(outcomes, &branch, config, tests, &selection);
    let mut risks = risks_by(&outcomes);
    if is_at_desk {
        let own = risks_by(&store::outcomes::load_own(&name));
        risks.iter_mut().flatten().zip(own.iter().flatten()).for_each(|(risk, own)| *risk = own.max(*risk));
    }
    let mut request = Request {
        config,
        choice: &choice,
        tests,
        selection: &selection,
        estimates: &estimates,
        risks: &risks,
        listings: &collected.listings,
        reuse: Default::default(),
        agents: wishes.agents,
        within: wishes.within.map(|limit| plan::micros(limit.as_secs_f64())),
        build: settings::build(),
        revision: Revision { edits: common::checkout::digest_of_edits(), ..common::checkout::revision().clone() },
        history: name,
    };
    let have_failed_last = |recipe: &config::Recipe, tests: &[&Test]| {
        let (trunk, section) = (config.trunk.as_deref(), recipe.history_section());
        let precedents = Precedents::new(&outcomes, trunk, &section, &request.revision, request.build.as_ref());
        // CI's record must see a real pass, and a desk adds nothing to it.
        tests.iter().map(|test| !is_at_desk && precedents.where_failed_last(&test.id).is_some()).collect()
    };
    // A fixed --seed must not fix the audit too.
    let mut prediction = reuse::predict(
        &request,
        wishes.no_reuse,
        reuse::Seeds { of_tests: seed, of_audit: usual_seed() },
        &have_failed_last,
    )?;
    request.reuse = std::mem::take(&mut prediction.of_stages);
    let mut plans = plan::make(&request)?;
    plans.iter_mut().for_each(|plan| plan.reuses_nothing = wishes.no_reuse);
    plans.iter_mut().for_each(|plan| plan.asked = Some(asked(wishes, config, plan, seed)));
    add_yardsticks(&mut plans, &request, wishes.outcomes);
    plans.iter_mut().try_for_each(|plan| history::precedents::allow_excuses(plan, &config.excuses, &outcomes))?;
    for stage in plans.iter_mut().flat_map(|plan| &mut plan.stages) {
        history::peaks::expect(&history, stage);
        stage.step_seeds = plan::seeds::of_step(&stage.recipe, seed);
    }
    // Freeing the inventory takes time, but makes room for reading an earlier plan.
    std::thread::spawn(move || drop(collected));
    Ok((plans, prediction))
}

fn load_times(config: &Config, flag: Option<&Path>, name: &str) -> Result<History> {
    let history = store::history::load(flag, name)?;
    let Some(first) = config.timings.as_ref().filter(|_| flag.is_none() && history.is_empty()) else {
        return Ok(history);
    };
    let path = configuration::beside(config, first);
    if !path.exists() {
        log::warn!("timings: there is no {path:?}, so shards are balanced by count");
    }
    store::history::load(Some(&path), name)
}

/// For the `reproduce` lines of `plan`.
fn asked(wishes: &Wishes, config: &Config, plan: &Plan, seed: u64) -> plan::Asked {
    let here = std::env::current_dir().unwrap_or_default();
    let in_checkout = |path: &Path| path.strip_prefix(&here).unwrap_or(path).display().to_string();
    let mut options = Vec::from_iter(wishes.config.iter().map(|file| ("--config", in_checkout(file))));
    options.extend(wishes.runner.iter().map(|runner| ("--runner", runner.to_string())));
    options.extend(wishes.command.iter().map(|command| ("--command", command.to_string())));
    options.extend(wishes.targets.iter().map(|target| ("--target", target.clone())));
    options.extend(wishes.sets.iter().map(|set| ("--set", set.to_string())));
    // With no stage in the configuration, the platform names one.
    if !wishes.narrowing.platforms.is_empty() && config.stages.iter().all(|stage| stage.key_lines.is_empty()) {
        options.push(("--platform", plan.platform.to_string()));
    }
    let served = config.stages.iter().filter(|stage| !stage.collects_its_own && stage.recipe.step.is_none());
    plan::Asked {
        seed,
        options: options.into_iter().map(|(option, value)| (option.to_owned(), value)).collect(),
        inventory: wishes
            .tests
            .as_ref()
            .map(|it| (in_checkout(it), served.map(|it| it.recipe.name.to_string()).collect())),
        with_own_command: Vec::from_iter(
            config
                .stages
                .iter()
                .filter(|it| it.key_lines.iter().any(|(key, _)| ["runner", "command"].contains(key)))
                .map(|it| it.recipe.name.to_string()),
        ),
        uses_tags: config.uses_tags(),
    }
}

fn add_yardsticks(plans: &mut [Plan], request: &Request, outcomes: Option<&Path>) {
    let (id, trunk, rules) = (request.build.as_ref(), request.config.trunk.as_deref(), &request.config.metrics);
    let build = store::metrics::Subject { id, revision: &request.revision, trunk, rules };
    let yardsticks = store::metrics::Yardsticks::load(outcomes, &request.history, build);
    for plan in plans {
        let stages = plan.stages.iter().filter(|_| !yardsticks.is_empty());
        let mut tasks = std::collections::HashSet::new();
        for plan::Stage { recipe, shards, .. } in stages {
            let tests = shards.iter().flat_map(|it| &it.tests);
            tasks.extend(tests.map(|it| plan.measured_task(recipe, it.test_id())));
            tasks.extend(recipe.step.as_ref().map(|_| std::borrow::Cow::Borrowed(&*recipe.name)));
        }
        plan.metrics = yardsticks.of(&plan.platform, |id| tasks.contains(id));
    }
}

fn refuse(problems: Vec<Error>) -> Result<()> {
    if problems.is_empty() { Ok(()) } else { Err(configuration::all_of(problems)) }
}

/// The same on every machine of a build, and another in the next build.
fn usual_seed() -> u64 {
    let origin = settings::build().map(|build| build.to_string()).or(common::checkout::revision().commit.clone());
    plan::seeds::number_of(&origin.unwrap_or_default())
}

/// Estimates each section's tests together, since a test's kin may be in another stage.
fn estimate(config: &Config, choice: &Choice, tests: &[Test], selection: &Selection, history: &History) -> Estimates {
    let mut all: Estimates = vec![Vec::new(); config.stages.len()];
    let planned = (0..config.stages.len()).filter(|&at| choice.planned[at]);
    let mut sections: Vec<_> = planned.map(|at| (config.stages[at].recipe.history_section(), at)).collect();
    sections.sort_unstable();
    for stages in sections.chunk_by(|a, b| a.0 == b.0) {
        let (section, own) = (&stages[0].0, || stages.iter().map(|&(_, at)| (at, &config.stages[at].recipe)));
        if let Some((at, step)) = own().find(|(_, recipe)| recipe.step.is_some()) {
            let estimated = estimates::estimate(history, section, &[(&step.name, None)]);
            all[at] = if estimated.matched > 0 { estimated.micros } else { vec![estimates::COLD_MICROS] };
            continue;
        }
        let taken = own().flat_map(|(at, _)| &selection.taken[at]).map(|&test| &tests[test as usize]);
        let ids: Vec<_> = taken.map(|test| (&*test.id, test.traits().group.as_deref())).collect();
        let estimated = estimates::estimate(history, section, &ids);
        if !settings::is_at_desk() {
            summary::tell_matches(section, &estimated);
        }
        let mut micros = estimated.micros.into_iter();
        own().for_each(|(at, _)| all[at] = micros.by_ref().take(selection.taken[at].len()).collect());
    }
    all
}

/// The plan holds these, and others can read it.
fn refuse_secrets(wishes: &Wishes) -> Result<()> {
    let mut texts = wishes.command.into_iter().chain(wishes.targets.iter().map(String::as_str));
    let Some(name) = texts.find_map(|text| secrets::here().first_in(text)) else { return Ok(()) };
    Err(Error::bad_input(format!("the plan would store the value of {name}, which looks like a secret"))
        .hint(format!("give it in --command within single quotes, as '... \"${name}\"', for the shard to expand")))
}

fn build_with_cmake(config: &Config, choice: &Choice) -> Result<()> {
    let stages = config.stages.iter().zip(&choice.planned).filter(|(it, is)| **is && it.recipe.step.is_none());
    let dirs = common::distinct(stages.flat_map(|(stage, _)| runners::cmake::dirs_of(&stage.recipe.source)));
    dirs.iter().try_for_each(|dir| runners::cmake::build(dir))
}
