//! `shard-plan rerun`: plan again what failed or never ran, and keep the other results.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use argh::{ArgsInfo, FromArgs};
use common::names::Name;
use common::{Exit, Result, output, settings};
use lease::{Lock, Sign, Watcher};
use plan::config::Narrowing;
use plan::{Plan, Rerun, Stage};
use store::builds::BuildDir;
use timing::verdict::{self, ShardVerdict, Status};

/// Plan again what failed or never ran, and keep the other results.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "rerun")]
pub struct Args {
    /// only this platform's stages; may be repeated
    #[argh(option, arg_name = "P")]
    platform: Vec<Name>,
    /// only the stages that match this pattern; may be repeated
    #[argh(option, arg_name = "GLOB")]
    stage: Vec<String>,
    /// say what would run again, and change nothing
    #[argh(switch)]
    dry_run: bool,
    /// the build's directory
    #[argh(option, arg_name = "DIR")]
    build_dir: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit> {
    let build = BuildDir::current(args.build_dir)?;
    let _in_use = build.hold()?;
    let plans = build.required_plans()?;
    let stages = crate::choice::stages(&plans, Narrowing { platforms: args.platform, stages: args.stage }, false)?;
    let _planning = build.planning_lock()?.wait()?;
    let rows = plan_again(&build, &plans, &stages, args.dry_run)?;
    if !args.dry_run {
        build.lift(|it| stages.iter().any(|(plan, _)| it.stops(Some(&plan.platform), it.attempt)))?;
    }
    output::say(&if rows.is_empty() { "nothing needs to run again".to_owned() } else { output::table(&rows) })
        .map(|()| Exit::Done)
}

/// A CI system's retry of an agent means `rerun`: does that for those of `stages` that only earlier attempts have touched.
pub fn for_a_new_attempt(build: &BuildDir, plans: &[Plan], stages: &[(&Plan, &Stage)]) -> Result<()> {
    let attempt = settings::attempt()?;
    if attempt <= 1 {
        return Ok(());
    }
    let (_planning, reruns, mut stale) = (build.planning_lock()?.wait()?, build.reruns()?, Vec::new());
    for &(plan, stage) in stages {
        let name = &stage.recipe.name;
        let asked = reruns.iter().filter(|it| it.stage == *name).map(|it| it.attempt);
        if build.records_of(name)?.iter().map(|run| run.attempt).chain(asked).max().is_some_and(|last| last < attempt) {
            stale.push((plan, stage));
        }
    }
    for row in if stale.is_empty() { Vec::new() } else { plan_again(build, plans, &stale, false)? } {
        log::info!("this is attempt {attempt}, so {} of {} will run again", row[1], row[0]);
    }
    Ok(())
}

/// Gives a row for each shard that is to run again: its name, how much of it, and why. Hold the planning lock.
fn plan_again(build: &BuildDir, plans: &[Plan], stages: &[(&Plan, &Stage)], dry_run: bool) -> Result<Vec<Vec<String>>> {
    let is_chosen = |shard: &&ShardVerdict| stages.iter().any(|(_, stage)| stage.recipe.name == shard.recipe.name);

    // A cancelled shard that is still on its way out is worth the wait; one that runs on is left alone.
    let (facts, live) = loop {
        let facts = build.facts_of(plans.to_vec(), |_| true)?;
        let verdict = verdict::judge(&facts)?;
        let live = still_running(build, verdict.shards.iter().filter(is_chosen))?;
        let is_cancelled = |shard: &ShardVerdict| {
            verdict.cancellations.iter().any(|it| it.stops(Some(&shard.recipe.platform), it.attempt))
        };
        let Some(leaving) = live.iter().find(|shard| is_cancelled(shard)) else {
            let live: Vec<String> = live.iter().map(|shard| shard.name.to_owned()).collect();
            // One that has ended meanwhile must be judged by its end.
            break (build.facts_of(plans.to_vec(), |_| true)?, live);
        };
        log::info!("waiting for {} to stop", leaving.name);
        sys::signal::sleep(std::time::Duration::from_secs(1));
    };
    live.iter().for_each(|name| log::warn!("{name} is still running, and is left alone"));

    let (verdict, round) = (verdict::judge(&facts)?, facts.reruns.iter().map(|it| it.round).max().unwrap_or(0) + 1);
    let mut rows = Vec::new();
    for (plan, stage) in stages {
        let own: Vec<&ShardVerdict> =
            verdict.shards.iter().filter(|shard| shard.recipe.name == stage.recipe.name).collect();
        let is_shared = own.iter().flat_map(|shard| &shard.runs).any(|it| it.run.shard.is_none());
        // Agents that share a stage also share its last round, so it cannot be changed under some of them.
        if is_shared && own.iter().any(|shard| live.iter().any(|name| name == shard.name)) {
            continue;
        }
        let shards = again(&own, is_shared, &live);
        for shard in own.iter().filter(|shard| shards.contains_key(shard.name)) {
            let tests = shards[shard.name].iter().map(|&at| shard.tests[at as usize].planned);
            let what =
                if stage.recipe.step.is_some() { "the step".to_owned() } else { output::count(tests.len(), "test") };
            rows.push(vec![shard.name.to_owned(), what, shard.why.clone()]);
            if !dry_run {
                build.write_list(shard.name, tests)?;
            }
        }
        if !dry_run {
            let (stage, plan) = (stage.recipe.name.clone(), plan.digest.clone());
            build.add_rerun(&Rerun {
                stage,
                round,
                plan,
                attempt: settings::attempt()?,
                revision: common::checkout::revision().clone(),
                shards,
            })?;
        }
    }
    Ok(rows)
}

fn still_running<'a>(
    build: &BuildDir,
    shards: impl Iterator<Item = &'a ShardVerdict<'a>>,
) -> Result<Vec<&'a ShardVerdict<'a>>> {
    let open: Vec<_> = shards.filter(|shard| shard.has_begun && !shard.has_ended).collect();
    let locks = open.iter().map(|shard| build.shard_lock(shard.name)).collect::<Result<Vec<Lock>>>()?;
    Lock::watch_all(&locks)?;
    let sessions = open.iter().flat_map(|shard| &shard.runs).filter(|it| it.run.shard.is_none()).map(|it| &it.run.id);
    let sessions: Vec<&String> = plan::config::distinct(sessions);
    let sessions: Vec<_> =
        sessions.into_iter().filter(|id| !build.session_owner(id).is_some_and(|it| it.tree_is_gone())).collect();
    let dir = build.sessions()?;
    let mut watchers: Vec<Watcher> = sessions.iter().map(|id| Watcher::new(dir.join(id))).collect();
    let mut alive = HashSet::new();
    for ((id, sign), watcher) in sessions.iter().zip(lease::watch_all(&mut watchers)).zip(&watchers) {
        if sign? == Sign::Alive || !watcher.revoke()? {
            alive.insert(*id);
        }
    }
    let mut live = Vec::new();
    for (shard, lock) in open.into_iter().zip(locks) {
        if !lock.users()?.is_empty() || shard.runs.iter().any(|it| alive.contains(&it.run.id)) {
            live.push(shard);
        }
    }
    Ok(live)
}

/// For each shard of a stage that is to run again, the places of its tests.
fn again(shards: &[&ShardVerdict], is_shared: bool, live: &[String]) -> BTreeMap<String, Vec<u32>> {
    // Agents' output is not kept apart by shard, so it is made again as a whole.
    let is_all = is_shared && shards.iter().any(|shard| shard.recipe.leaves_output() && shard.status != Status::Passed);
    let is_due = |shard: &&&ShardVerdict| {
        (shard.status != Status::Passed || (is_all && !shard.tests.is_empty()))
            && !live.iter().any(|it| it == shard.name)
    };
    let tests = |shard: &ShardVerdict| {
        let bad = || shard.tests.iter().filter(|test| !test.state.is_good());
        let groups: HashSet<_> = bad().filter_map(|test| test.planned.group.as_deref()).collect();
        // Passing a few tests would say nothing about a failure outside any, and would make only part of the output.
        let is_whole = shard.recipe.leaves_output() || shard.has_failed_outside_tests || bad().next().is_none();
        let is_due = |test: &verdict::TestVerdict| {
            !test.state.is_good() || test.planned.group.as_deref().is_some_and(|it| groups.contains(it))
        };
        (0..).zip(&shard.tests).filter(|(_, test)| is_whole || is_due(test)).map(|(at, _)| at).collect()
    };
    shards.iter().filter(is_due).map(|shard| (shard.name.to_owned(), tests(shard))).collect()
}
