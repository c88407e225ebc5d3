//! `shard-plan test`: `make`, `run --all`, `timing-merge update` and `report`, for the working tree on this machine.

mod screen;
mod stages;

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use argh::{ArgsInfo, FromArgs};
use common::names::Name;
use common::{Error, Exit, IoContext, Result};
use plan::config::{MOST_WORKERS, Narrowing};
use reports::Format;
use store::builds::BuildDir;
use store::desk::Desk;
use sys::child::Spec;

use crate::make::{parse_runner, parse_workers};
use crate::planning::{self, Wishes};
use crate::run_progress::Follower;
use crate::{configuration, run_all};
use screen::Screen;

const TIMING_MERGE: &str = "timing-merge";
const USUAL_SEED: u64 = 1;

/// Test the working tree here: plan, run what an edit can reach, and report.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "test")]
pub struct Args {
    /// only the tests and steps whose ids contain this, or the one that equals it
    #[argh(positional, arg_name = "PATTERN")]
    patterns: Vec<String>,
    /// the runner (default: the configuration's, else those that the project's files show)
    #[argh(option, arg_name = "R", from_str_fn(parse_runner))]
    runner: Option<String>,
    /// shell text that replaces the runner's program
    #[argh(option, arg_name = "TEXT")]
    command: Option<String>,
    /// what the runner collects, in place of the configuration's targets; may be repeated
    #[argh(option, arg_name = "TARGET")]
    target: Vec<String>,
    /// read the inventory from this file, or from standard input if it is -
    #[argh(option, arg_name = "FILE")]
    tests: Option<PathBuf>,
    /// the configuration (default: shardyard.toml, if there is one)
    #[argh(option, arg_name = "FILE")]
    config: Option<PathBuf>,
    /// only the stages of this set; may be repeated
    #[argh(option, arg_name = "NAME")]
    set: Vec<Name>,
    /// only the stages that match this pattern, and those that they need; may be repeated
    #[argh(option, arg_name = "GLOB")]
    stage: Vec<String>,
    /// only this platform's stages, and those that they need; may be repeated
    #[argh(option, arg_name = "P")]
    platform: Vec<Name>,
    /// tests at once (default: the cores, or a stage's own `workers` if that is less)
    #[argh(option, arg_name = "N", from_str_fn(parse_workers))]
    workers: Option<u32>,
    /// what the tests' seeds follow from (default: 1)
    #[argh(option, arg_name = "N", default = "USUAL_SEED")]
    seed: u64,
    /// run every test, also those that passed on the same inputs
    #[argh(switch)]
    no_reuse: bool,
    /// the report's: text (default), json, markdown, html, junit or svg
    #[argh(option, arg_name = "F", default = "Format::Text")]
    format: Format,
    /// show all that the runners print, on standard error
    #[argh(switch, short = 'v')]
    verbose: bool,
}

pub fn run(args: Args) -> Result<Exit> {
    if args.workers.is_some_and(|workers| !(1..=MOST_WORKERS).contains(&workers)) {
        return Err(Error::usage(format!("--workers must be from 1 to {MOST_WORKERS}")));
    }
    let says_what = args.config.is_some() || args.tests.is_some() || args.runner.is_some() || args.command.is_some();
    if !says_what && args.target.is_empty() {
        go_to_the_configuration()?;
    }
    let (config, desk) = (configuration::load(args.config.as_deref())?, Desk::here()?);
    if desk.is_entered() {
        return Err(Error::usage("a test has started `shard-plan test` in the same directory, which would never end"));
    }
    let wishes = Wishes {
        config: args.config.as_deref(),
        runner: args.runner.as_deref(),
        command: args.command.as_deref(),
        targets: &args.target,
        sets: &args.set,
        narrowing: Narrowing { platforms: args.platform.clone(), stages: args.stage.clone() },
        patterns: Some(&args.patterns),
        tests: args.tests.as_deref(),
        seed: Some(args.seed),
        no_reuse: args.no_reuse,
        ..Wishes::default()
    };
    let config = stages::of(config, &wishes, args.workers)?;
    require_timing_merge()?;
    let number = desk.next_number()?;
    let build = desk.enter(number, &store::history::name(config.name.as_deref()));
    sys::signal::catch();
    let _turn = desk.turn()?.wait()?;
    desk.tidy_before(number).unwrap_or_else(|why| log::warn!("{why}"));

    let (plans, prediction) = planning::plan(config, &wishes)?;
    let plans = store::builds::replan::store(&build, plans, false)?;
    prediction.bring_records(&build);
    let _in_use = build.hold()?;
    let stages = plan::stages_of(&plans);
    let screen = Screen::new(Follower { build: &build, plans: &plans, stages: &stages }, args.verbose);
    let ran = run_all::run(&build, &plans, &stages, None, &[], &screen);
    screen.tell_of_trouble();
    conclude(&build, ran, args.format)
}

/// From a directory below it, as cargo does.
fn go_to_the_configuration() -> Result<()> {
    let Some(file) = store::history::nearest_configuration() else { return Ok(()) };
    let dir = sys::dir::parent(&file);
    if std::env::current_dir().is_ok_and(|here| here != dir) {
        log::info!("testing in {dir:?}, which has the configuration");
        std::env::set_current_dir(dir).on("enter", dir)?;
        sys::host::set_variables([("PWD", dir.as_os_str())]);
    }
    Ok(())
}

/// Records the build, whatever became of it, and prints its report.
fn conclude(build: &BuildDir, ran: Result<Exit>, format: Format) -> Result<Exit> {
    if !matches!(ran, Ok(Exit::Done)) {
        let reason = if sys::signal::received().is_some() { "it was interrupted" } else { "a shard could not run" };
        build.cancel_if_unended(reason).unwrap_or_else(|why| log::warn!("{why}"));
    }
    ran?;
    let log_level = common::settings::var("SHARDYARD_LOG").unwrap_or_else(|| "warn".to_owned());
    timing_merge(&["update"], &log_level)?;
    let verdict = timing_merge(&["report", "--format", &format.to_string()], &log_level)?;
    Ok(sys::signal::received().map_or(verdict, Exit::Signal))
}

fn timing_merge(words: &[&str], log_level: &str) -> Result<Exit> {
    let spec = Spec::new(sys::host::sibling(TIMING_MERGE)).args(words).env("SHARDYARD_LOG", log_level);
    let mut child =
        spec.stdin(Stdio::null()).despite_signals().spawn().map_err(|why| Error::spawn(TIMING_MERGE, why))?;
    Ok(child.wait().into())
}

/// Before hours of tests, and not after them.
fn require_timing_merge() -> Result<()> {
    let program = sys::host::sibling(TIMING_MERGE);
    if program.is_absolute() || Spec::new(&program).arg("--version").capture(Duration::from_secs(60)).is_ok() {
        return Ok(());
    }
    Err(Error::unavailable("cannot find timing-merge, which gives the verdict")
        .hint("put it, of the same release, beside shard-plan or on PATH"))
}
