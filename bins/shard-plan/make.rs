//! `shard-plan make`: the command line over the configuration, and the plans into the build's directory.

use std::path::PathBuf;
use std::time::Duration;

use argh::{ArgsInfo, FromArgs};
use common::names::Name;
use common::{Error, Exit, Result, output, settings, text, units};
use plan::config::{self, Config, Narrowing, Shards};
use store::builds::BuildDir;

use crate::planning::{self, Planned, Wishes};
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

pub fn parse_runner(name: &str) -> Result<String, String> {
    runners::table::named(name).map(|runner| runner.name().to_owned())
}

pub fn parse_workers(text: &str) -> Result<u32, String> {
    let cores = || sys::host::cores().min(config::MOST_WORKERS as usize);
    match text {
        "auto" => Ok(cores() as u32),
        _ => text.parse().map_err(|_| "give a number, or auto for the cores of this machine".to_owned()),
    }
}

pub fn run(args: Args) -> Result<Exit> {
    let build = build_dir(&args);
    build.read_restored_history();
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

/// Jobs with `--artifacts` look for the plan in the working directory, although a root is set.
fn build_dir(args: &Args) -> BuildDir {
    let is_named = args.build_dir.is_some() || settings::path("SHARDYARD_BUILD_DIR").is_some();
    let would_be_under_root = !is_named && settings::path("SHARDYARD_ROOT").is_some() && settings::build().is_some();
    if would_be_under_root && configuration::read(args.config.as_deref()).is_ok_and(|it| uses_only_artifacts(&it.0)) {
        log::info!("the generated jobs have --artifacts, so the plan stays in the working directory");
        return BuildDir::local();
    }
    BuildDir::current_or_local(args.build_dir.clone())
}

/// A file that cannot be read is for `check` to report.
fn uses_only_artifacts(config: &Config) -> bool {
    let read = |name: &String| text::read("a generated file", &configuration::beside(config, name), 16 << 20).ok();
    let texts = Vec::from_iter(config.generated.iter().filter_map(read));
    let blocks = Vec::from_iter(texts.iter().flat_map(|text| pipelines::carries_artifacts(text)));
    blocks.contains(&true) && !blocks.contains(&false)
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
    let is_implied = config.stages.is_empty();
    config.ensure_stage(&args.platform);
    config.replace_source(args.runner.as_deref(), args.command.as_deref(), &args.targets);
    let nodes = settings::ci()
        .node
        .filter(|_| is_implied && !has_goal)
        .map(|node| node.total.min(config::MOST_SHARDS as usize) as u32);
    for stage in config.stages.iter_mut().filter(|stage| stage.recipe.step.is_none()) {
        let recipe = &mut stage.recipe;
        stage.shards = args.shards.or(nodes).map(Shards::Fixed).or(stage.shards);
        recipe.order = args.order.unwrap_or(recipe.order);
        recipe.workers = args.workers.unwrap_or(recipe.workers);
        recipe.setup_seconds = args.setup_seconds.map_or(recipe.setup_seconds, |it| it.as_secs_f64());
    }
    Ok(config)
}

fn make(args: &Args) -> Result<Planned> {
    let config = configure(configuration::load(args.config.as_deref())?, args)?;
    let wishes = Wishes {
        config: args.config.as_deref(),
        runner: args.runner.as_deref(),
        command: args.command.as_deref(),
        targets: &args.targets,
        sets: &args.set,
        narrowing: Narrowing { platforms: args.platform.clone(), stages: args.stage.clone() },
        patterns: None,
        tests: args.tests.as_deref(),
        timings: args.timings.as_deref(),
        outcomes: args.outcomes.as_deref(),
        agents: args.agents,
        within: args.within,
        seed: args.seed,
        no_reuse: args.no_reuse,
        allow_empty: args.allow_empty,
    };
    planning::plan(config, &wishes)
}
