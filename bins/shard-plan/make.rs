//! `shard-plan make`: collect, select, estimate, balance, store.

use std::path::PathBuf;
use std::time::Duration;

use argh::{ArgsInfo, FromArgs};
use common::names::Name;
use common::revision::Revision;
use common::{Error, Exit, Result, output, secrets, settings, units};
use history::estimates;
use history::outcomes::Branch;
use history::precedents::Precedents;
use history::times::History;
use plan::config::{self, Config, Narrowing, Shards};
use plan::inventory::Test;
use plan::select::{self, Choice, Selection};
use plan::{Estimates, Plan, Request};
use store::builds::BuildDir;

use crate::{configuration, summary};

/// Plan the build's shards.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "make")]
pub struct Args {
    /// what the runner collects, in place of the configuration's targets
    #[argh(positional, arg_name = "TARGET")]
    targets: Vec<String>,
    /// read the inventory from this file, or from standard input if it is -
    #[argh(option, arg_name = "FILE")]
    tests: Option<PathBuf>,
    /// the runner, such as pytest, nextest, bazel or each
    #[argh(option, arg_name = "R", from_str_fn(parse_runner))]
    runner: Option<String>,
    /// shell text that replaces the runner's program
    #[argh(option, arg_name = "TEXT")]
    command: Option<String>,
    /// the configuration (default: shardyard.toml, if there is one)
    #[argh(option, arg_name = "FILE")]
    config: Option<PathBuf>,
    /// plan from this history, report or timing file, not from the root's history
    #[argh(option, arg_name = "FILE")]
    timings: Option<PathBuf>,
    /// read earlier outcomes from this file, not from the root
    #[argh(option, arg_name = "FILE")]
    outcomes: Option<PathBuf>,
    /// shards for each stage of tests
    #[argh(option, arg_name = "N")]
    shards: Option<u32>,
    /// workers in each shard, or auto for this machine's cores
    #[argh(option, arg_name = "N", from_str_fn(parse_workers))]
    workers: Option<u32>,
    /// what loading one setup costs
    #[argh(option, arg_name = "DURATION", from_str_fn(units::parse_duration))]
    setup_seconds: Option<Duration>,
    /// plan the stages of this set; may be repeated
    #[argh(option, arg_name = "NAME")]
    set: Vec<Name>,
    /// plan only the stages that match this pattern; may be repeated
    #[argh(option, arg_name = "GLOB")]
    stage: Vec<String>,
    /// plan only this platform; may be repeated
    #[argh(option, arg_name = "P")]
    platform: Vec<Name>,
    /// share this many machines among the stages with no fixed number of shards
    #[argh(option, arg_name = "N")]
    agents: Option<u32>,
    /// give those stages the fewest shards that end in this time
    #[argh(option, arg_name = "DURATION", from_str_fn(units::parse_duration))]
    within: Option<Duration>,
    /// what the tests' seeds follow from (default: the build, else the commit)
    #[argh(option, arg_name = "N")]
    seed: Option<u64>,
    /// which tests start first: inventory, or risk for those most likely to fail
    #[argh(option, arg_name = "ORDER")]
    order: Option<config::Order>,
    /// run every test, also those that passed on the same inputs
    #[argh(switch)]
    no_reuse: bool,
    /// accept an inventory with no tests
    #[argh(switch)]
    allow_empty: bool,
    /// print the plan, and store nothing
    #[argh(switch)]
    dry_run: bool,
    /// the build's directory
    #[argh(option, arg_name = "DIR")]
    build_dir: Option<PathBuf>,
}

fn parse_runner(name: &str) -> Result<String, String> {
    runners::table::named(name).map(|runner| runner.name().to_owned())
}

fn parse_workers(text: &str) -> Result<u32, String> {
    let cores = || std::thread::available_parallelism().map_or(1, usize::from).min(config::MOST_WORKERS as usize);
    match text {
        "auto" => Ok(cores() as u32),
        _ => text.parse().map_err(|_| "give a number, or auto for the cores of this machine".to_owned()),
    }
}

pub fn run(args: Args) -> Result<Exit> {
    let build = BuildDir::current_or_local(args.build_dir.clone());
    let (plans, prediction) = make(&args).inspect_err(|error| {
        if !args.dry_run && error.exit != Exit::Usage {
            store::builds::replan::retire_earlier(&build).unwrap_or_else(|error| error.log());
        }
    })?;
    let plans =
        if args.dry_run { plans } else { store::builds::replan::store(&build, plans, !args.platform.is_empty())? };
    if !args.dry_run {
        prediction.bring_records(&build);
    }
    summary::warn_of_unlisted(&plans);
    output::say(&summary::of(&plans))?;
    summary::warn_if_late(&plans, args.within);
    // Freeing each test's id would take a tenth of our time, and the process ends here.
    std::mem::forget((plans, prediction));
    Ok(Exit::Done)
}

/// Lays the command line over the configuration.
fn configure(mut config: Config, args: &Args) -> Result<Config> {
    let limits = [
        ("--shards", args.shards, config::MOST_SHARDS),
        ("--workers", args.workers, config::MOST_WORKERS),
        ("--agents", args.agents, config::MOST_SHARDS),
    ];
    if let Some((flag, _, most)) =
        limits.iter().find(|(_, value, most)| value.is_some_and(|value| !(1..=*most).contains(&value)))
    {
        return Err(Error::usage(format!("{flag} must be from 1 to {most}")));
    }
    let has_goal = args.agents.is_some() || args.within.is_some();
    if args.shards.is_some() && has_goal {
        return Err(Error::usage(
            "--shards fixes the number that --agents and --within would choose; give one or the other",
        ));
    }
    let (top, is_implied) = (config.source.clone(), config.stages.is_empty());
    config.ensure_stage(&args.platform);
    let nodes = settings::ci()
        .node
        .filter(|_| is_implied && !has_goal)
        .map(|node| node.total.min(config::MOST_SHARDS as usize) as u32);
    for stage in config.stages.iter_mut().filter(|stage| stage.recipe.step.is_none()) {
        stage.recipe.properties = config.metrics.of_names.keys().cloned().collect();
        let recipe = &mut stage.recipe;
        let source = &mut recipe.source;
        // What a stage says for itself stands.
        if source.runner == top.runner {
            source.runner = args.runner.clone().or(source.runner.take());
            source.command = args.command.clone().filter(|_| source.command == top.command).or(source.command.take());
        }
        if !args.targets.is_empty() && !stage.collects_its_own {
            source.targets = args.targets.clone();
        }
        stage.shards = args.shards.or(nodes).map(Shards::Fixed).or(stage.shards);
        recipe.order = args.order.unwrap_or(recipe.order);
        recipe.workers = args.workers.unwrap_or(recipe.workers);
        recipe.setup_seconds = args.setup_seconds.map_or(recipe.setup_seconds, |it| it.as_secs_f64());
    }
    Ok(config)
}

fn make(args: &Args) -> Result<(Vec<Plan>, reuse::Prediction)> {
    let config = &configure(configuration::load(args.config.as_deref())?, args)?;
    let known_runners = runners::table::known();
    refuse(config.unhonoured_keys(&known_runners))?;
    refuse_secrets(args)?;
    let narrowing = Narrowing { platforms: args.platform.clone(), stages: args.stage.clone() };
    let choice = &select::choose(config, &args.set, &narrowing)?;
    let name = store::history::name(config.name.as_deref());
    // The history is read while the tests are listed.
    let (history, collected) = std::thread::scope(|scope| {
        let history = scope.spawn(|| store::history::load(args.timings.as_deref(), &name));
        let collected = runners::collection::collect(config, choice, args.tests.as_deref(), args.allow_empty);
        (history.join().expect("reading a history does not panic"), collected)
    });
    let (mut collected, history) = (collected?, history?);
    let outcomes = store::outcomes::load(args.outcomes.as_deref(), &name);
    let ids = collected.pool.tests.iter().map(|test| &*test.id);
    for entry in history::precedents::Quarantine::new(&config.excuses.quarantine).unmatched(ids) {
        log::warn!("quarantine: {entry:?} matches no test");
    }
    let mut selection = select::select(config, choice, &collected.pool).map_err(configuration::all_of)?;
    selection.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    let tests = &mut collected.pool.tests;
    let unhonoured = |(stage, taken): (_, &Vec<u32>)| {
        taken.iter().find_map(|&test| config.unhonoured_key_of(stage, &tests[test as usize], &known_runners))
    };
    refuse(config.stages.iter().zip(&selection.taken).filter_map(unhonoured).collect())?;
    summary::warn_of_unused_memory(config, tests, &selection);
    let mut estimates = estimate(config, choice, tests, &selection, &history);
    let has_memory = config.stages.iter().any(|stage| stage.recipe.rules.memory.is_some());
    let history = Some(history).filter(|_| has_memory).unwrap_or_default();
    let seed = args.seed.unwrap_or_else(usual_seed);
    plan::seeds::expand(config, seed, tests, &mut selection, &mut estimates)?;
    let risks =
        history::risk::of_stages(&outcomes, &Branch::of(common::checkout::revision()), config, tests, &selection);
    let mut request = Request {
        config,
        choice,
        tests,
        selection: &selection,
        estimates: &estimates,
        risks: &risks,
        listings: &collected.listings,
        reuse: Default::default(),
        agents: args.agents,
        within: args.within.map(|limit| plan::micros(limit.as_secs_f64())),
        build: settings::build(),
        revision: Revision { edits: common::checkout::digest_of_edits(), ..common::checkout::revision().clone() },
        history: name,
    };
    let have_failed_last = |recipe: &config::Recipe, tests: &[&Test]| {
        let (trunk, section) = (config.trunk.as_deref(), recipe.history_section());
        let precedents = Precedents::new(&outcomes, trunk, &section, &request.revision, request.build.as_ref());
        tests.iter().map(|test| precedents.where_failed_last(&test.id).is_some()).collect()
    };
    // A fixed --seed must not fix the audit too.
    let mut prediction = reuse::predict(
        &request,
        args.no_reuse,
        reuse::Seeds { of_tests: seed, of_audit: usual_seed() },
        &have_failed_last,
    )?;
    request.reuse = std::mem::take(&mut prediction.of_stages);
    let mut plans = plan::make(&request)?;
    plans.iter_mut().for_each(|plan| plan.reuses_nothing = args.no_reuse);
    plans.iter_mut().for_each(|plan| plan.asked = Some(asked(args, config, plan, seed)));
    add_yardsticks(&mut plans, &request, args.outcomes.as_deref());
    plans.iter_mut().try_for_each(|plan| history::precedents::allow_excuses(plan, &config.excuses, &outcomes))?;
    for stage in plans.iter_mut().flat_map(|plan| &mut plan.stages) {
        history::peaks::expect(&history, stage);
        stage.step_seeds = plan::seeds::of_step(&stage.recipe, seed);
    }
    // Freeing the inventory takes time, but makes room for reading an earlier plan.
    std::thread::spawn(move || drop(collected));
    Ok((plans, prediction))
}

/// For the `reproduce` lines of `plan`.
fn asked(args: &Args, config: &Config, plan: &Plan, seed: u64) -> plan::Asked {
    let here = std::env::current_dir().unwrap_or_default();
    let in_checkout = |path: &PathBuf| path.strip_prefix(&here).unwrap_or(path).display().to_string();
    let mut options = Vec::from_iter(args.config.iter().map(|file| ("--config", in_checkout(file))));
    options.extend(args.runner.iter().map(|runner| ("--runner", runner.clone())));
    options.extend(args.command.iter().map(|command| ("--command", command.clone())));
    options.extend(args.targets.iter().map(|target| ("--target", target.clone())));
    options.extend(args.set.iter().map(|set| ("--set", set.to_string())));
    // With no stage in the configuration, the platform names one.
    if !args.platform.is_empty() && config.stages.iter().all(|stage| stage.key_lines.is_empty()) {
        options.push(("--platform", plan.platform.to_string()));
    }
    let served = config.stages.iter().filter(|stage| !stage.collects_its_own && stage.recipe.step.is_none());
    plan::Asked {
        seed,
        options: options.into_iter().map(|(option, value)| (option.to_owned(), value)).collect(),
        inventory: args
            .tests
            .as_ref()
            .map(|it| (in_checkout(it), served.map(|it| it.recipe.name.to_string()).collect())),
        uses_tags: config.uses_tags(),
    }
}

fn add_yardsticks(plans: &mut [Plan], request: &Request, outcomes: Option<&std::path::Path>) {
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

/// The plan holds these, and others can read it.
fn refuse_secrets(args: &Args) -> Result<()> {
    let Some(name) = args.command.iter().chain(&args.targets).find_map(|text| secrets::here().first_in(text)) else {
        return Ok(());
    };
    Err(Error::bad_input(format!("the plan would store the value of {name}, which looks like a secret"))
        .hint(format!("give it in --command within single quotes, as '... \"${name}\"', for the shard to expand")))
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
        summary::tell_matches(section, &estimated);
        let mut micros = estimated.micros.into_iter();
        own().for_each(|(at, _)| all[at] = micros.by_ref().take(selection.taken[at].len()).collect());
    }
    all
}
