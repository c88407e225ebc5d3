//! `shard-plan rerun`: plan again what failed or never ran, and keep the other results.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use argh::{ArgsInfo, FromArgs};
use common::names::Name;
use common::revision::Revision;
use common::{Exit, Result, checkout, output, settings};
use plan::config::Narrowing;
use plan::{Plan, Rerun, Stage};
use results::provenance;
use results::verdict::{self, ShardVerdict, Status};
use store::builds::BuildDir;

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
    let rows = plan_again(&build, &plans, &stages, Some(checkout::revision()), args.dry_run)?;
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
    for row in if stale.is_empty() { Vec::new() } else { plan_again(build, plans, &stale, None, false)? } {
        log::info!("this is attempt {attempt}, so {} of {} will run again", row[1], row[0]);
    }
    Ok(())
}

/// Gives a row for each shard that is to run again: its name, how much of it, and why. The round is to run on
/// `revision`, or with none on what each stage was to run on before. Hold the planning lock.
fn plan_again(
    build: &BuildDir,
    plans: &[Plan],
    stages: &[(&Plan, &Stage)],
    revision: Option<&Revision>,
    dry_run: bool,
) -> Result<Vec<Vec<String>>> {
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
        let revision = revision.unwrap_or_else(|| provenance::expected(plan, &stage.recipe.name, &facts.reruns));
        let shards = again(&own, is_shared, &live, &outdated_feeders(&verdict.shards, revision));
        for shard in own.iter().filter(|shard| shards.contains_key(shard.name)) {
            let tests = shards[shard.name].iter().map(|&at| shard.tests[at as usize].planned);
            let what =
                if stage.recipe.step.is_some() { "the step".to_owned() } else { output::count(tests.len(), "test") };
            let why = if shard.why.is_empty() { "its output must be made with the others'" } else { &shard.why };
            rows.push(vec![shard.name.to_owned(), what, why.to_owned()]);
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
                revision: revision.clone(),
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
    let sessions = open.iter().flat_map(|shard| &shard.runs).filter(|it| it.run.shard.is_none());
    let sessions = plan::config::distinct(sessions.map(|it| &*it.run.id));
    let alive = build.alive(&open.iter().map(|shard| shard.name).collect::<Vec<_>>(), &sessions)?;
    let is_alive =
        |shard: &&ShardVerdict| alive.contains(shard.name) || shard.runs.iter().any(|it| alive.contains(&*it.run.id));
    Ok(open.into_iter().filter(is_alive).collect())
}

/// A package never mixes commits. These shards passed on another one, and feed a package with a shard of `revision`.
fn outdated_feeders<'a>(shards: &[ShardVerdict<'a>], revision: &Revision) -> HashSet<&'a str> {
    let is_old = |shard: &&ShardVerdict| {
        shard.status == Status::Passed && shard.last_runs().any(|run| revision.differs_from(&run.revision))
    };
    let feeders = shards.iter().filter(|it| it.recipe.handoff.is_some() && it.has_work());
    let (mut old, mut new): (Vec<&ShardVerdict>, Vec<&ShardVerdict>) = feeders.partition(is_old);
    let mut outdated = HashSet::new();
    while let Some(shard) = new.pop() {
        let shares_a_package = |other: &mut &ShardVerdict| {
            let handoffs = shard.recipe.handoff.as_ref().zip(other.recipe.handoff.as_ref());
            handoffs.is_some_and(|(a, b)| a.kind == b.kind && a.boards.iter().any(|board| b.boards.contains(board)))
        };
        for other in old.extract_if(.., shares_a_package) {
            outdated.insert(other.name);
            new.push(other);
        }
    }
    outdated
}

/// For each shard of a stage that is to run again, the places of its tests.
fn again(
    shards: &[&ShardVerdict],
    is_shared: bool,
    live: &[String],
    outdated: &HashSet<&str>,
) -> BTreeMap<String, Vec<u32>> {
    // Agents' output is not kept apart by shard, so it is made again as a whole.
    let is_all = is_shared && shards.iter().any(|shard| shard.recipe.leaves_output() && shard.status != Status::Passed);
    let is_due = |shard: &&&ShardVerdict| {
        (shard.status != Status::Passed || outdated.contains(shard.name) || (is_all && !shard.tests.is_empty()))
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
