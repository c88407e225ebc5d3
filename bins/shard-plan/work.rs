//! `shard-plan work`: be one of any number of agents, until nothing is left.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use argh::{ArgsInfo, FromArgs};
use common::names::Name;
use common::{Error, Exit, Result, output, settings};
use plan::Round;
use plan::config::{self, Narrowing};
use results::needs::{self, Needs};
use results::verdict::{self, Status};
use store::builds::{BuildDir, NeedsWatch, QueueView, rerun, start};

use crate::agent;
use crate::execute::Task;
use common::storage::persist;
use exec::Stop;

/// Be one of any number of agents that share the plan's tests, until nothing is left.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "work")]
pub struct Args {
    /// take only the stages that match this pattern; may be repeated
    #[argh(option, arg_name = "GLOB")]
    stage: Vec<String>,
    /// take only this platform's stages; may be repeated
    #[argh(option, arg_name = "P")]
    platform: Vec<Name>,
    /// a stage or platform that the plan lacks is no error
    #[argh(switch)]
    if_planned: bool,
    /// the build's directory
    #[argh(option, arg_name = "DIR")]
    build_dir: Option<PathBuf>,
}

pub fn run(args: Args, command: Vec<OsString>) -> Result<Exit> {
    let build = BuildDir::current(args.build_dir)?;
    if build.is_local() {
        return Err(Error::unavailable("agents need a directory that they all share, and none is named")
            .hint("set SHARDYARD_ROOT and, outside CI, SHARDYARD_BUILD; or give `make` and `work` one --build-dir"));
    }
    if settings::ci().is_gitlab_leg && args.platform.is_empty() && args.stage.is_empty() {
        return Err(Error::usage(
            "this job is a leg of a matrix, and as an agent it would leave tests to the other legs",
        )
        .hint("give `make` and `work` a --platform for each leg; for agents that are alike, use `parallel: N`"));
    }
    let _in_use = build.hold()?;
    let plans = build.required_plans()?;
    build.count_attempt()?;
    let stages =
        crate::choice::stages(&plans, Narrowing { platforms: args.platform, stages: args.stage }, args.if_planned)?;
    start::check_commit(&stages)?;
    rerun::for_a_new_attempt(&build, &plans, &stages)?;
    let (attempt, reruns, mut served) = (settings::attempt()?, build.reruns()?, Vec::new());
    build
        .lift(|it| it.attempt < attempt && stages.iter().any(|(plan, _)| it.stops(Some(&plan.platform), it.attempt)))?;
    for &(plan, stage) in &stages {
        let Some(round) = stage.rounds(&reruns).pop().filter(|_| !stage.shards.is_empty()) else { continue };
        let task = Task { build: &build, plan, stage, command: &command, round: round.number };
        task.check()?;
        served.push(ServedStage::new(task, round, None));
    }
    sys::signal::catch();
    let Served { exit, has_worked } = serve(&mut NeedsWatch::new(&build, plans.clone()), served)?;
    if exit == Exit::Done && !has_worked {
        log::info!("nothing is left to claim");
        let ours = config::places_by_name(stages.iter().map(|(_, stage)| &stage.recipe));
        let is_ours = |name: &str| ours.contains_key(name);
        let facts = build.facts_to_show(plans.clone(), is_ours)?;
        let shards = verdict::judge(&facts)?.shards;
        start::warn_if_done_by_another_job("this agent ran nothing", shards.iter().flat_map(|it| it.last_runs()))?;
        for shard in shards.iter().filter(|it| is_ours(&it.recipe.name) && it.status != Status::Passed).take(20) {
            log::warn!("{} {}; `shard-plan rerun` hands out again what failed or never ran", shard.name, shard.why);
        }
    }
    Ok(exit)
}

pub struct Served {
    /// That of the first of this agent's own sessions that failed; else 80 if a stage was cancelled.
    pub exit: Exit,
    pub has_worked: bool,
}

/// A stage that this agent serves.
pub struct ServedStage<'a> {
    task: Task<'a>,
    round: Round<'a>,
    /// Only this shard, for a `run` that finds its shard in the queue.
    shard: Option<usize>,
    queue_view: Option<QueueView<'a>>,
}

enum Turn {
    Worked(Exit),
    /// By this shard of a need.
    HeldUp(String),
    /// For whom.
    Waiting(String),
    Over(Exit),
    /// This agent cannot go on.
    Leave(Exit),
}

impl<'a> ServedStage<'a> {
    pub fn new(task: Task<'a>, round: Round<'a>, shard: Option<usize>) -> Self {
        Self { task, round, shard, queue_view: None }
    }

    fn is_past_its_needs(&self) -> bool {
        self.queue_view.is_some() || self.shard.is_some()
    }

    /// A shard that it waits for; `None` once the stage may start.
    fn awaited_need(&mut self, watch: &mut NeedsWatch) -> Result<Option<String>> {
        let (build, recipe) = (self.task.build, &self.task.stage.recipe);
        start::refuse_if_cancelled(build, Some(&recipe.platform))?;
        match if self.is_past_its_needs() { Needs::Met } else { watch.decide_minding_deaths(recipe)? } {
            Needs::Met => Ok(None),
            Needs::Failed(need) => Err(needs::skipped(recipe, &need)),
            Needs::Waiting(shards) => Ok(Some(shards[0].name.clone())),
        }
    }

    fn turn(&mut self, watch: &mut NeedsWatch) -> Result<Turn> {
        match persist(|| self.awaited_need(watch)) {
            Ok(None) => {}
            Ok(Some(shard)) => return Ok(Turn::HeldUp(shard)),
            Err(error) if error.exit == Exit::Cancelled => {
                error.log();
                return Ok(Turn::Over(Exit::Cancelled));
            }
            Err(error) => return Err(error),
        }
        let queue_view = match &mut self.queue_view {
            Some(queue_view) => queue_view,
            none => none.insert(QueueView::open(self.task.build, self.task.stage, &self.round)?),
        };
        persist(|| queue_view.refresh().and_then(|()| queue_view.watch(None)))?;
        if queue_view.queue.has_free(self.shard)
            && let Err(error) =
                persist(|| self.task.build.refuse_after_max_failures(&self.task.stage.recipe, self.round.number))
        {
            error.log();
            return Ok(Turn::Over(error.exit));
        }
        if let Some(outcome) = agent::work(self.task, queue_view, self.shard)? {
            return Ok(match outcome.stop {
                Some(Stop::Signal(_) | Stop::Lost) => Turn::Leave(outcome.exit),
                Some(Stop::Cancelled(_)) => Turn::Over(outcome.exit),
                None if outcome.breakdown.is_some() => Turn::Leave(outcome.exit),
                Some(Stop::TimedOut) | None => Turn::Worked(outcome.exit),
            });
        }
        let is_ours = |unit: &u32| self.shard.is_none_or(|shard| queue_view.queue.units[*unit as usize].shard == shard);
        Ok(match queue_view.queue.open_sessions().filter(|(_, session)| session.units.iter().any(is_ours)).count() {
            // Another agent was quicker to a claim, or has just returned one.
            0 if queue_view.queue.has_free(self.shard) => Turn::Worked(Exit::Done),
            0 => Turn::Over(Exit::Done),
            others => Turn::Waiting(format!(
                "{} of {}, whose tests may come back",
                output::count(others, "agent"),
                self.task.stage.recipe.name
            )),
        })
    }
}

/// For each stage, the shard that it can do nothing but wait for, if there is one.
fn held_up(watch: &mut NeedsWatch, served: &[ServedStage]) -> Result<Vec<Option<String>>> {
    let waiting = served.iter().filter(|it| !it.is_past_its_needs());
    let recipes: Vec<_> = waiting.map(|it| &it.task.stage.recipe).collect();
    let mut found = persist(|| watch.held_up(&recipes))?.into_iter();
    Ok(served.iter().map(|it| if it.is_past_its_needs() { None } else { found.next().flatten() }).collect())
}

pub fn serve(watch: &mut NeedsWatch, served: Vec<ServedStage>) -> Result<Served> {
    let recipes: Vec<_> = served.iter().map(|stage| &stage.task.stage.recipe).collect();
    let (order, mut served) = (config::all_in_order_of_needs(&recipes), Vec::from_iter(served.into_iter().map(Some)));
    let mut served: Vec<ServedStage> = order.into_iter().filter_map(|at| served[at].take()).collect();
    let (mut exits, mut last_work, mut next_word) =
        (Vec::new(), Instant::now(), Instant::now() + Duration::from_secs(2));
    let (mut has_worked, mut is_any_held_up) = (false, false);
    'again: while !served.is_empty() {
        let (began, mut awaited) = (Instant::now(), None);
        // While there is work, only the next stage's needs are read. Once one is held up, a single look serves for all.
        let mut held = std::mem::take(&mut is_any_held_up).then(|| held_up(watch, &served)).transpose()?;
        for at in 0..served.len() {
            if let Some(signal) = sys::signal::received() {
                return Ok(Served { exit: Exit::Signal(signal), has_worked });
            }
            let turn = match held.as_mut().and_then(|held| held[at].take()) {
                Some(shard) => Turn::HeldUp(shard),
                None => served[at].turn(watch)?,
            };
            match turn {
                Turn::Leave(exit) => return Ok(Served { exit, has_worked: true }),
                Turn::HeldUp(shard) => {
                    awaited
                        .get_or_insert_with(|| format!("{shard}, which {} needs", served[at].task.stage.recipe.name));
                    is_any_held_up = true;
                    if held.is_none() {
                        held = Some(held_up(watch, &served)?);
                    }
                    continue;
                }
                Turn::Waiting(what) => {
                    awaited.get_or_insert(what);
                    continue;
                }
                Turn::Worked(exit) => {
                    exits.push(exit);
                    has_worked = true;
                }
                Turn::Over(exit) => {
                    exits.push(exit);
                    served.remove(at);
                }
            }
            last_work = Instant::now();
            continue 'again;
        }
        if let Some(what) = awaited.filter(|_| Instant::now() >= next_word) {
            log::info!("waiting for {what}");
            next_word = Instant::now() + Duration::from_secs(60);
        }
        // Quick at first, since agents end nearly together; never so quick that looking is most of what we do.
        let pause = match is_any_held_up {
            true => (last_work.elapsed() / 2).clamp(Duration::from_millis(20), Duration::from_secs(1)),
            false => (last_work.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(500)),
        };
        sys::signal::sleep(pause.max((began.elapsed() * 10).min(Duration::from_secs(2))));
    }
    Ok(Served { exit: crate::choice::worst(exits), has_worked })
}
