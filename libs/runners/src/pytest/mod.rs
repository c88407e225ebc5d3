//! pytest, through the plug-in. Everything travels in files below the working directory, and in two arguments.

mod census;
mod embedded;
pub mod events;
mod own_listing;
pub mod results;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use common::digest::Hasher;
use common::exchange::Exchange;
use common::{Error, Exit, IoContext, Result, settings, text};
use plan::Planned;
use plan::config::{Config, Source};
use plan::inventory::{self, Inventory, NumberedLine};
use plan::rules::Feature;
use serde::Deserialize;
use serde_json::json;

use self::events::record_deaths_outside_tests;
use self::results::{COCOTB_SEEDS, Plugin};
use crate::runner::Runner;
use exec::Call;
use exec::RunContext;
use exec::Watching;
use exec::crew::{self, Crew};
use exec::program::{Program, as_arguments, listing};
use exec::watch::Watch;

const PROGRAM: &[&str] = &["pytest"];
pub const HASH_SEED: &str = "PYTHONHASHSEED";
pub const USUAL_HASH_SEED: &str = "0";
const RANDOMLY_SEED: &str = "SHARDYARD_RANDOMLY_SEED";
const NO_TESTS: u8 = 5;
const OUR_FLAG: &str = "--shardyard-planned";
const WRAPPERS: &str = "`command` must pass its arguments on to pytest, and start it in this working directory";

pub struct Pytest;

impl Runner for Pytest {
    fn name(&self) -> &'static str {
        "pytest"
    }

    fn usual_program(&self) -> &'static [&'static str] {
        PROGRAM
    }

    fn collector(&self) -> Option<fn(&Source, &Config) -> Result<Inventory>> {
        Some(|source, _| collect(source))
    }

    fn read_own_listing<'t>(&self, text: &'t str, file: &str) -> Result<Option<Vec<NumberedLine<'t>>>> {
        own_listing::ids(text, file)
    }

    fn honours(&self) -> &'static [Feature] {
        Feature::ALL
    }

    fn takes_claims_while_running(&self) -> bool {
        true
    }

    fn watching(&self, program: &Program) -> Watching {
        program.watching_of_python()
    }

    fn run<'a>(&self, call: Call<'a, '_>, run: &mut dyn RunContext<'a>) -> Result<Exit> {
        start(call, run)
    }

    fn means_failed_tests(&self, exit: Exit) -> bool {
        // xdist gives 2 where it stops for --maxfail.
        matches!(exit.code(), 1 | 2)
    }

    fn reproduce(&self, tests: &[&Planned], _: &Source, command: Option<&str>) -> Option<String> {
        // One pytest has one seed, so the last test's predecessors run once, with its seed.
        let (last, mut seen) = (tests.last()?, BTreeSet::new());
        let ids: Vec<&str> = tests.iter().map(|test| test.test_id()).filter(|id| seen.insert(*id)).collect();
        let line = format!("{} {}", command.unwrap_or("pytest"), as_arguments(&ids));
        Some(last.seed.map(|seed| with_seed(seed, &line)).unwrap_or(line))
    }

    fn adapter(&self) -> Option<String> {
        Some(embedded::plugin())
    }
}

/// What a listing found besides its tests.
#[derive(Deserialize)]
struct Notes {
    /// The one that pytest really had, which a wrapper may have chosen.
    hash_seed: Option<String>,
    uses_randomly: bool,
    has_coverage_floor: bool,
    has_xdist: bool,
}

/// The user's seed, or else a fixed one, so that machines which each make the plan agree.
fn usual_hash_seed() -> String {
    std::env::var(HASH_SEED)
        .ok()
        .filter(|seed| seed.parse::<u32>().is_ok())
        .unwrap_or_else(|| USUAL_HASH_SEED.to_owned())
}

/// It differs between builds, as pytest-randomly's users want, but not between the machines of one. A `reproduce` line sets it.
fn usual_randomly_seed() -> u32 {
    if let Some(seed) = std::env::var(RANDOMLY_SEED).ok().and_then(|seed| seed.parse().ok()) {
        return seed;
    }
    let mut digest = Hasher::default();
    digest.update(json!(settings::build().filter(|_| !settings::is_at_desk())).to_string().as_bytes());
    u32::from_str_radix(&digest.hex()[..8], 16).expect("a digest is hexadecimal")
}

/// The directory from which pytest looks for its configuration. Ours is one more path, and must not move it.
fn common_ancestor(targets: &[String]) -> PathBuf {
    let paths = targets.iter().filter(|target| !target.starts_with('-'));
    let paths =
        paths.map(|target| Path::new(target.split("::").next().unwrap_or_default())).filter(|path| path.exists());
    let dirs = paths.map(|path| if path.is_dir() { path } else { path.parent().unwrap_or(path) }.to_owned());
    let shared = |a: PathBuf, b: PathBuf| a.iter().zip(&b).take_while(|(a, b)| a == b).map(|(part, _)| part).collect();
    dirs.reduce(shared).filter(|dir| dir.parent().is_some()).unwrap_or_default()
}

fn install(targets: &[String]) -> Result<(Exchange, Vec<OsString>)> {
    let exchange = Exchange::below(&common_ancestor(targets)).or_else(|_| Exchange::here())?;
    exchange.write("__init__.py", "")?;
    exchange.write("conftest.py", embedded::plugin())?;
    // If root made this in a container, we could not empty it.
    std::fs::create_dir(exchange.path("__pycache__")).on("create", exchange.dir())?;
    let ours = [OUR_FLAG.into(), exchange.dir().into()];
    Ok((exchange, ours.into_iter().chain(targets.iter().map(OsString::from)).collect()))
}

fn collect(source: &Source) -> Result<Inventory> {
    let (exchange, mut args) = install(&source.targets)?;
    // The plug-in resolves this before a test module can change the working directory.
    let list = exchange.path("inventory.jsonl");
    let randomly_seed = usual_randomly_seed();
    let job = json!({ "inventory": list, "randomly_seed": randomly_seed });
    exchange.write("shardyard-job.json", job.to_string())?;
    crew::pass_variables(exchange.dir(), &[])?;
    args.insert(0, "-qq".into());
    let spec = Program::of_source(source, PROGRAM).with(&args).env(HASH_SEED, usual_hash_seed());
    listing("pytest's collection", spec, &exchange, &[NO_TESTS])
        .map_err(|error| if error.message.contains(OUR_FLAG) { error.hint(WRAPPERS) } else { error })?;
    if sys::dir::open_fresh(&list).on("read", &list)?.is_none() {
        return Err(Error::bad_input("pytest ended without listing its tests, so there is no plan").hint(WRAPPERS));
    }
    let read = |path: &Path| text::read("pytest's inventory", path, inventory::LARGEST_FILE);
    let notes: Notes = serde_json::from_str(&read(&exchange.path("notes.json"))?)
        .map_err(|why| Error::bad_input(format!("pytest's inventory is incomplete, so there is no plan: {why}")))?;
    if notes.has_coverage_floor {
        log::warn!(
            "pytest-cov will hold each shard to its floor, though a shard runs only some tests: \
             check the floor after `coverage combine`, and add --cov-fail-under=0 to `command`"
        );
    }
    let seeds = [(HASH_SEED, notes.hash_seed), (RANDOMLY_SEED, notes.uses_randomly.then(|| randomly_seed.to_string()))];
    Ok(Inventory {
        is_whole: true,
        is_serial: !notes.has_xdist,
        environment: seeds.into_iter().filter_map(|(name, seed)| Some((name.to_owned(), seed?))).collect(),
        ..inventory::parse(&read(&list)?, "pytest's inventory")?
    })
}

fn start<'a>(call: Call<'a, '_>, run: &mut dyn RunContext<'a>) -> Result<Exit> {
    let (stage, rules) = (call.stage, &call.stage.recipe.rules);
    let (exchange, mut args) = install(&stage.recipe.source.targets)?;
    let candidates = run.candidates();
    let mut seen = BTreeSet::new();
    let tests: Vec<&Planned> = call.tests.iter().chain(&candidates).copied().filter(|it| seen.insert(&it.id)).collect();
    let has_patterns = !rules.fail_patterns.is_empty() || !rules.pass_patterns.is_empty();
    if has_patterns || rules.silence_seconds.is_some() {
        // After -s the plug-in would see no output.
        args.insert(0, "--capture=fd".into());
    }
    let units = plan::units_of(call.tests, |test| test.group.as_deref()).len();
    let workers = call.workers().min(units + candidates.len());
    if workers > 1 {
        // pytest-cov looks for this before our plug-in is loaded.
        args.insert(0, format!("--numprocesses={workers}").into());
    }
    // Where another program listed the tests, the shards must still agree among themselves.
    let hash_seed = stage.environment.get(HASH_SEED).cloned().unwrap_or_else(usual_hash_seed);
    let randomly_seed = stage.environment.get(RANDOMLY_SEED).and_then(|seed| seed.parse().ok());
    let seeded: BTreeMap<_, _> = tests.iter().filter(|it| it.seed.is_some()).map(|it| (&it.id, it.test_id())).collect();
    let mut job = json!({
        "tests": tests.iter().map(|test| &*test.id).collect::<Vec<_>>(),
        "seeded": seeded,
        "cases": tests.iter().filter_map(|it| Some((&it.id, it.case.as_ref()?))).collect::<BTreeMap<_, _>>(),
        "has_patterns": has_patterns,
        "properties": call.stage.recipe.properties,
        "waits_for_memory": workers > 1 && run.memory().budget.is_some(),
        "workers": workers,
        "by_file": !stage.collected,
        "hash_seed": hash_seed,
        "randomly_seed": randomly_seed.unwrap_or_else(usual_randomly_seed),
    });
    census::add_to_job(&mut job, stage, &tests);
    exchange.write("shardyard-job.json", job.to_string())?;
    let paths = run.paths(call.tests)?;
    crew::equip(exchange.dir(), &run.variables(&paths))?;

    // Another seed would end a group's fixtures midway.
    let handler = Plugin { stage, dir: exchange.dir(), keeps_groups_together: workers > 1 || !seeded.is_empty() };
    let crew = Crew { dir: exchange.dir(), workers, may_claim: true, handler: &handler };
    // The journal must not hold the plug-in's lines where we have yet to judge them.
    if !has_patterns && run.reuse().is_none() {
        run.lend_journal(&crew.events())?;
    }
    let watch = Watch::of_call(exchange.dir(), call, Vec::new(), run)?;
    let spec = call.program.with(&args).envs(&stage.environment).env(HASH_SEED, &hash_seed);
    let spec = Watch::around(watch.as_ref(), run.with_run_environment(spec, &paths));
    let exit = crew.run(spec, watch, call, run)?.exit;
    record_deaths_outside_tests(&crew, exit, run);
    // Every module may have skipped itself. A test with no result is noticed all the same.
    Ok(if exit.code() == NO_TESTS { Exit::Done } else { exit })
}

/// Shell text that runs `command` with `seed`.
fn with_seed(seed: u32, command: &str) -> String {
    let names = ["SHARDYARD_SEED"].into_iter().chain(COCOTB_SEEDS);
    let variables = names.map(|name| format!("{name}={seed}")).collect::<Vec<_>>().join(" ");
    // Variables before a list of commands would reach only the first.
    if command.contains([';', '&', '|', '\n', '(', '$']) {
        format!("(export {variables}; {command})")
    } else {
        format!("{variables} {command}")
    }
}
