//! `shard-plan run`: one shard.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use argh::{ArgsInfo, FromArgs};
use common::names::Name;
use common::storage::persist;
use common::{Error, Exit, Result, output, settings, units};
use plan::config::Narrowing;
use plan::{Plan, Stage};
use results::journal::Run;
use results::needs::{self, Needs};
use results::verdict::{self, Status};
use store::builds::{BuildDir, NeedsWatch, Owner, rerun, start};

use crate::execute::{Execution, FixedList, Task};
use crate::run_progress::{Follower, ProgressLines};
use crate::{choice, run_all, work};
use exec::Stop;

/// Run a shard: the one named, the CI system's node, or all on this machine.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "run")]
pub struct Args {
    /// the shard's name
    #[argh(positional, arg_name = "SHARD")]
    shard: Option<String>,
    /// run every shard here, in the order of `needs`
    #[argh(switch)]
    all: bool,
    /// with --all: how many shards at once (default: as many as the cores have room for)
    #[argh(option, arg_name = "N")]
    jobs: Option<std::num::NonZeroUsize>,
    /// without SHARD: only the stages that match this pattern; may be repeated
    #[argh(option, arg_name = "GLOB")]
    stage: Vec<String>,
    /// without SHARD: only this platform's stages; may be repeated
    #[argh(option, arg_name = "P")]
    platform: Vec<Name>,
    /// a shard, stage or platform that the plan lacks is no error
    #[argh(switch)]
    if_planned: bool,
    /// the build's directory
    #[argh(option, arg_name = "DIR")]
    build_dir: Option<PathBuf>,
}

pub fn run(args: Args, command: Vec<OsString>) -> Result<Exit> {
    if args.shard.is_some() && (args.all || !args.stage.is_empty() || !args.platform.is_empty()) {
        return Err(Error::usage("name a shard, or choose with --all, --stage and --platform, but not both"));
    }
    if args.jobs.is_some() && !args.all {
        return Err(Error::usage("--jobs goes with --all"));
    }
    let build = BuildDir::current(args.build_dir)?;
    let _in_use = build.hold()?;
    let plans = build.required_plans()?;
    build.count_attempt()?;
    let stages = choice::stages(&plans, Narrowing { platforms: args.platform, stages: args.stage }, args.if_planned)?;
    sys::signal::catch();
    if args.all {
        start::check_commit(&stages)?;
        let audience = ProgressLines(Follower { build: &build, plans: &plans, stages: &stages });
        return run_all::run(&build, &plans, &stages, args.jobs, &command, &audience);
    }
    let meant: Vec<_> =
        stages.iter().copied().filter(|(_, it)| args.shard.as_ref().is_none_or(|name| may_name(it, name))).collect();
    // How many shards reuse leaves is not known to whoever starts the machines.
    let has_reused = meant.iter().any(|(_, stage)| !stage.reuse.expected.is_empty());
    let found = match &args.shard {
        None => by_node(&stages, has_reused)?,
        Some(name) => match choice::shard(&plans, name) {
            Err(_) if has_reused => None,
            Err(error) if args.if_planned => {
                log::info!("{error}, so there is nothing to do");
                return Ok(Exit::Done);
            }
            found => Some(found?),
        },
    };
    let Some((plan, stage, at)) = found else {
        // Reused passes are of the plan's commit.
        start::check_commit(&meant)?;
        log::info!("reuse has left no such shard, so there is nothing to do");
        return Ok(Exit::Done);
    };
    run_shard(Task { build: &build, plan, stage, command: &command, round: 0 }, &plans, at)
}

/// Whether `name` is the stage's own, or one that a shard of it would have.
fn may_name(stage: &Stage, name: &str) -> bool {
    let index = name.rsplit_once('-').and_then(|(_, number)| usize::from(number.parse::<u16>().ok()?).checked_sub(1));
    index.is_some_and(|index| stage.recipe.shard_name(index) == name)
        || (*stage.recipe.name == *name && stage.shards.len() < 2)
}

/// `None` for a node that is spare.
fn by_node<'a>(stages: &[(&'a Plan, &'a Stage)], may_be_spare: bool) -> Result<Option<(&'a Plan, &'a Stage, usize)>> {
    let shards: Vec<_> =
        stages.iter().flat_map(|&(plan, stage)| (0..stage.shards.len()).map(move |at| (plan, stage, at))).collect();
    let planned = output::count(shards.len(), "shard");
    match settings::ci().node {
        Some(node)
            if node.index < node.total
                && (node.total == shards.len() || (may_be_spare && node.total > shards.len())) =>
        {
            Ok(shards.get(node.index).copied())
        }
        Some(node) => Err(Error::usage(format!(
            "the CI system has {}, but the plan has {planned}",
            output::count(node.total, "node")
        ))
        .hint("make the two equal, or name the shard")),
        None if shards.len() == 1 || (may_be_spare && shards.is_empty()) => Ok(shards.first().copied()),
        None => Err(Error::usage(format!("the plan has {planned}, and nothing says which to run"))
            .hint("name one, or give --all")),
    }
}

fn run_shard(task: Task, plans: &[Plan], at: usize) -> Result<Exit> {
    let Task { build, stage, .. } = task;
    let (name, recipe) = (&*stage.shards[at].name, &stage.recipe);
    if !stage.has_work(&stage.shards[at]) {
        log::info!("{name} has no tests, so there is nothing to do");
        return Ok(Exit::Done);
    }
    start::check_commit(&[(task.plan, stage)])?;
    if !build.records_of(&recipe.name)?.is_empty() {
        rerun::for_a_new_attempt(build, plans, &[(task.plan, stage)])?;
    }
    let attempt = settings::attempt()?;
    build.lift(|it| {
        it.cause.as_deref() == Some(name) || (it.attempt < attempt && it.stops(Some(&recipe.platform), it.attempt))
    })?;
    let (runner, _) = task.check()?;
    let unmet_needs = await_running_needs(&task, plans)?;

    let lock = build.shard_lock(name)?.wait()?;
    start::refuse_if_cancelled(build, Some(&recipe.platform))?;
    let reruns = build.reruns()?;
    let round = stage.last_round_of(at, &reruns);
    let task = Task { round: round.number, ..task };
    if reruns.iter().any(|rerun| rerun.round > round.number) && shortfall(&task, plans, name)?.is_none() {
        log::info!("{name} has passed, and the rerun leaves it out");
        return Ok(Exit::Done);
    }
    if build.queue(&recipe.name, round.number)?.settle(name, Owner::Run)? == Owner::Work {
        log::info!("agents of `work` have {name}; joining them for its tests");
        let work::Served { exit, has_worked } = work::serve(
            &mut NeedsWatch::new(build, plans.to_vec()),
            vec![work::ServedStage::new(task, round, Some(at))],
        )?;
        if !has_worked {
            start::warn_if_done_by_another_job(&format!("{name} has run"), &build.records_of(&recipe.name)?)?;
        }
        let Some(why) = shortfall(&task, plans, name)?.filter(|_| exit == Exit::Done) else { return Ok(exit) };
        let hint = "agents run each test once; `shard-plan rerun` lets what failed run again";
        return Err(Error::new(Exit::No, format!("{name} {why}")).hint(hint));
    }

    // A CI system that we know says which job this is, and the verdict goes by that.
    if settings::build().is_some() && settings::ci_job().is_none() {
        let earlier = build.records_of(name)?;
        let has_failed = |run: &&Run| {
            run.round == round.number && run.end.as_ref().is_some_and(|it| !it.passed && it.cancelled.is_none())
        };
        let what = format!("replacing the failure of {name}");
        start::warn_if_done_by_another_job(&what, earlier.iter().filter(has_failed))?;
    }
    build.forget_failures_of(recipe, name)?;
    build.refuse_after_max_failures(recipe, round.number)?;
    let tests = round.tests_of(at);
    if recipe.step.is_none() {
        let time = units::show_seconds(plan::seconds(stage.shards[at].micros));
        let predicted = if round.number == 0 { format!(", predicted to take {time}") } else { " again".to_owned() };
        log::info!("{name}: running {}{predicted}", output::count(tests.len(), "test"));
    }
    let mut tests = FixedList::new(tests, recipe, runner);
    let id = sys::host::random_id();
    build.note_ahead(recipe, unmet_needs, name, &id)?;
    let mut run = Execution::begin(task, id, Some((name, lock)), at, &mut tests)?;
    let outcome = run.perform();
    let has_failed = outcome.exit != Exit::Done && matches!(outcome.stop, None | Some(Stop::TimedOut));
    let cancelled = if has_failed { task.on_failure(name) } else { Ok(()) };
    run.end(&outcome).and(cancelled).map(|()| outcome.exit)
}

/// Waits while a need runs, and fails with 80 if one has failed. Gives the needs that have not begun in this directory.
/// They may have ended on a machine that does not share it.
fn await_running_needs(task: &Task, plans: &[Plan]) -> Result<BTreeSet<String>> {
    let (build, recipe) = (task.build, &task.stage.recipe);
    start::refuse_if_cancelled(build, Some(&recipe.platform))?;
    if recipe.needs.is_empty() {
        return Ok(BTreeSet::new());
    }
    let (mut watch, mut awaited) = (NeedsWatch::new(build, plans.to_vec()), None);
    loop {
        let shards = match persist(|| watch.decide_minding_deaths(recipe))? {
            Needs::Met => return Ok(BTreeSet::new()),
            Needs::Failed(need) => return Err(needs::skipped(recipe, &need)),
            Needs::Waiting(shards) => shards,
        };
        let Some(running) = shards.iter().find(|it| it.open_run.is_some() && !watch.is_killed(it)) else {
            let level = if build.is_local() { log::Level::Info } else { log::Level::Warn };
            let (name, need) = (&recipe.name, &shards[0].name);
            log::log!(level, "{name} goes ahead without {need}, and must run again if that ends in this directory");
            return Ok(needs::needed_stages(plans, &[recipe], watch.passed()));
        };
        if awaited.replace(running.name.clone()).as_ref() != Some(&running.name) {
            log::info!("waiting for {}, which {} needs", running.name, recipe.name);
        }
        sys::signal::sleep(Duration::from_secs(1));
        if let Some(signal) = sys::signal::received() {
            return Err(Error::new(Exit::Signal(signal), format!("{} was stopped while it waited", recipe.name)));
        }
        start::refuse_if_cancelled(build, Some(&recipe.platform))?;
    }
}

/// Why a shard has not passed, if it has not.
fn shortfall(task: &Task, plans: &[Plan], shard: &str) -> Result<Option<String>> {
    let recipe = &task.stage.recipe;
    let is_wanted = |stage: &str| recipe.gathered_needs().iter().chain([&recipe.name]).any(|it| **it == *stage);
    let facts = task.build.facts_to_show(plans.to_vec(), is_wanted)?;
    let mut shards = verdict::judge(&facts)?.shards.into_iter();
    Ok(shards.find(|it| it.name == shard && it.status != Status::Passed).map(|it| it.why))
}
