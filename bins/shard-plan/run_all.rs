//! `shard-plan run --all`: every shard on this machine, each as a `run` of its own.

use std::ffi::OsString;
use std::fs::File;
use std::num::NonZeroUsize;
use std::process::{ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use common::{Error, Exit, IoContext, Result, settings};
use plan::config::{self, Recipe};
use plan::{Plan, Stage};
use results::verdict::{self, Status};
use store::builds::BuildDir;
use sys::child::{Child, GRACE, Spec};

use crate::execute::{Task, cleanup};
use exec::memory;
use exec::relay::Relay;

/// A shard stops its own tree and runs its `cleanup`, which we must not cut short.
const PATIENCE: Duration = cleanup::LONGEST_LIMIT.saturating_add(Duration::from_secs(60));
/// By this long after a signal, a shard has stopped its tests and recorded its end.
const UNTIL_CLEANUP: Duration = GRACE.saturating_add(Duration::from_secs(2));

/// What the user sees of the shards.
pub trait Audience: Sync {
    /// Shows their progress, until `ended` is disconnected.
    fn follow(&self, ended: &mpsc::Receiver<()>);

    /// The file that takes all that `shard` prints; with none, it prints where we do.
    fn output_of(&self, _shard: &str) -> Result<Option<File>> {
        Ok(None)
    }
}

pub fn run(
    build: &BuildDir,
    plans: &[Plan],
    stages: &[(&Plan, &Stage)],
    jobs: Option<NonZeroUsize>,
    command: &[OsString],
    audience: &dyn Audience,
) -> Result<Exit> {
    let mut waiting = shards(build, plans, stages)?;
    for &(plan, stage) in
        stages.iter().filter(|(_, stage)| waiting.iter().any(|(_, recipe)| recipe.name == stage.recipe.name))
    {
        Task { build, plan, stage, command, round: 0 }.check()?;
    }
    // These causes are about to run again, and shards that start before them must not find the build cancelled.
    let attempt = settings::attempt()?;
    build.lift(|it| it.attempt < attempt || waiting.iter().any(|(name, _)| it.cause.as_deref() == Some(name)))?;
    waiting.iter().try_for_each(|(name, recipe)| build.forget_failures_of(recipe, name))?;

    let cores = sys::host::cores();
    let machine_memory = memory::of_this_machine().unwrap_or(u64::MAX);
    let is_alone = waiting.len() < 2 || jobs.is_some_and(|jobs| jobs.get() == 1);
    let (mut running, mut exits) = (Vec::<(&str, &Recipe)>::new(), Vec::new());
    let (sender, ended) = mpsc::channel();
    std::thread::scope(|scope| {
        let (_until_we_return, returned) = mpsc::channel();
        scope.spawn(move || audience.follow(&returned));
        loop {
            let unended = config::places_by_name(waiting.iter().chain(&running).map(|(_, recipe)| *recipe));
            let is_ready = |recipe: &Recipe| !recipe.needs.iter().any(|need| unended.contains_key(&**need));
            let busy: usize = running.iter().map(|(_, recipe)| recipe.workers as usize).sum();
            let fits = |recipe: &Recipe| {
                let has_cores = busy == 0 || busy + recipe.workers as usize <= cores;
                let has_memory = || memory::fits_beside(recipe, running.iter().map(|(_, it)| *it), machine_memory);
                jobs.map_or_else(|| has_cores && has_memory(), |jobs| running.len() < jobs.get())
            };
            match waiting
                .iter()
                .position(|(_, recipe)| is_ready(recipe) && fits(recipe))
                .filter(|_| sys::signal::received().is_none())
            {
                Some(next) => {
                    let (name, recipe) = waiting.remove(next);
                    running.push((name, recipe));
                    let sender = sender.clone();
                    scope.spawn(move || sender.send((name, run_one(build, name, command, is_alone, audience))));
                }
                None if running.is_empty() => return,
                None => {
                    let Ok((name, exit)) = ended.recv() else { return };
                    running.retain(|(other, _)| *other != name);
                    exits.push(
                        exit.inspect_err(Error::log).map_or_else(|error| error.exit, |exit| Exit::Code(exit.code())),
                    );
                }
            }
        }
    });
    exits.extend(waiting.first().map(|_| Exit::Cancelled));
    Ok(sys::signal::received().map_or_else(|| crate::choice::worst(exits), Exit::Signal))
}

/// What is to run, in the order of `needs`. After a rerun, the shards that had passed stay as they are.
fn shards<'a>(build: &BuildDir, plans: &[Plan], stages: &[(&Plan, &'a Stage)]) -> Result<Vec<(&'a str, &'a Recipe)>> {
    let mut settled = Vec::new();
    if let Some(last) = build.reruns()?.iter().map(|rerun| rerun.round).max() {
        let facts = build.facts_of(plans.to_vec(), |_| true)?;
        let shards = verdict::judge(&facts)?.shards.into_iter();
        settled.extend(shards.filter(|it| it.round < last && it.status == Status::Passed).map(|it| it.name.to_owned()));
    }
    let order = config::all_in_order_of_needs(&stages.iter().map(|(_, stage)| &stage.recipe).collect::<Vec<_>>());
    let in_order = order.into_iter().map(|at| stages[at].1);
    let all = in_order
        .flat_map(|stage| stage.shards.iter().filter(|it| stage.has_work(it)).map(|it| (&*it.name, &stage.recipe)));
    Ok(all.filter(|(name, _)| !settled.iter().any(|it| it == name)).collect())
}

fn run_one(
    build: &BuildDir,
    name: &str,
    command: &[OsString],
    is_alone: bool,
    audience: &dyn Audience,
) -> Result<Exit> {
    let us = std::env::current_exe().on("find", "/proc/self/exe".as_ref())?;
    let spec = Spec::new(&us).args(["run", name, "--build-dir"]).arg(build.path()).arg("--").args(command);
    // The shard decides which daemons stay, such as Bazel's server.
    let spec = spec.grace(PATIENCE).leave_daemons();
    let (spec, relay) = match audience.output_of(name)? {
        Some(file) => {
            let copy = file.try_clone().on("open the output of", name.as_ref())?;
            (spec.stdin(Stdio::null()).stdout(copy).stderr(file), None)
        }
        None if is_alone => (spec, None),
        None => Relay::tap(spec, &format!("[{name}] ")).map(|(spec, relay)| (spec, Some(relay)))?,
    };
    let status = wait(spec.spawn().map_err(|why| Error::spawn(&us, why))?);
    relay.map(|relay| relay.finish(|| sys::signal::received().is_some()));
    Ok(status.into())
}

/// Only our first signal is passed on to a shard, so after a second we end its `cleanup` ourselves.
fn wait(mut shard: Child) -> ExitStatus {
    let mut signalled = None;
    loop {
        if let Some(status) = shard.wait_for(Duration::from_millis(200)) {
            return status;
        }
        signalled = signalled.or_else(|| sys::signal::received().map(|_| Instant::now()));
        if sys::signal::count() > 1 && signalled.is_some_and(|at| at.elapsed() >= UNTIL_CLEANUP) {
            return shard.kill();
        }
    }
}
