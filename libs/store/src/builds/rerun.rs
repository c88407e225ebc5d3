//! Records a new round, by the rules of [`results::rerun`].

use std::collections::BTreeSet;

use common::{Result, output, settings};
use plan::{Plan, Rerun, Stage, config};
use results::rerun;
use results::verdict::{self, ShardVerdict};

use super::dir::BuildDir;
use super::liveness::WhenInDoubt;
use super::view::BuildView;

/// A shard that is to run again.
pub struct RerunRow {
    pub shard: String,
    /// How much of it, in words.
    pub extent: String,
    pub why: String,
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
        log::info!("this is attempt {attempt}, so {} of {} will run again", row.extent, row.shard);
    }
    Ok(())
}

/// Hold the planning lock.
pub fn plan_again(
    build: &BuildDir,
    plans: &[Plan],
    stages: &[(&Plan, &Stage)],
    dry_run: bool,
) -> Result<Vec<RerunRow>> {
    let chosen: BTreeSet<&str> = stages.iter().map(|(_, stage)| &*stage.recipe.name).collect();
    let stages = &with_those_that_gather(plans, &chosen);
    let mut view = BuildView::new(build, plans.to_vec());
    let live = shards_that_run_on(&mut view, stages)?;
    live.iter().for_each(|name| log::warn!("{name} is still running, and is left alone"));
    // One that has ended meanwhile must be judged by its end.
    view.refresh()?;
    let facts = view.facts();
    let (verdict, round) = (verdict::judge(facts)?, facts.reruns.iter().map(|it| it.round).max().unwrap_or(0) + 1);
    let (mut rows, mut again) = (Vec::new(), BTreeSet::new());
    for (plan, Stage { recipe, .. }) in stages {
        let follows = recipe.gathered_needs().iter().any(|need| again.contains(need));
        if !follows && !chosen.contains(&*recipe.name) {
            continue;
        }
        let Some(shards) = rerun::of_stage(&verdict, recipe, &live, follows) else { continue };
        again.extend((!shards.is_empty()).then_some(&recipe.name));
        for shard in verdict.shards.iter().filter(|it| it.recipe.name == recipe.name && shards.contains_key(it.name)) {
            let tests = shards[shard.name].iter().map(|&at| shard.tests[at as usize].planned);
            let extent = if recipe.step.is_some() { "the step".to_owned() } else { output::count(tests.len(), "test") };
            let why = match &*shard.why {
                "" if follows => "its needs run again",
                "" => "its output must be made with the others'",
                why => why,
            };
            rows.push(RerunRow { shard: shard.name.to_owned(), extent, why: why.to_owned() });
            if !dry_run {
                build.write_list(shard.name, tests)?;
            }
        }
        if !dry_run {
            let (stage, plan, attempt) = (recipe.name.clone(), plan.digest.clone(), settings::attempt()?);
            build.add_rerun(&Rerun { stage, round, plan, attempt, shards })?;
        }
    }
    Ok(rows)
}

/// The `chosen` stages and those that gather from them, each after its needs.
fn with_those_that_gather<'a>(plans: &'a [Plan], chosen: &BTreeSet<&str>) -> Vec<(&'a Plan, &'a Stage)> {
    let (all, mut found) = (plan::stages_of(plans), BTreeSet::new());
    let order = config::all_in_order_of_needs(&Vec::from_iter(all.iter().map(|(_, stage)| &stage.recipe)));
    let is_due = |&(_, Stage { recipe, .. }): &(&Plan, &'a Stage)| {
        let follows = recipe.gathered_needs().iter().any(|need| found.contains(need));
        (follows || chosen.contains(&*recipe.name)) && found.insert(&recipe.name)
    };
    order.into_iter().map(|at| all[at]).filter(is_due).collect()
}

/// The shards of `stages` that still run. It waits for those that are cancelled to stop.
fn shards_that_run_on(view: &mut BuildView, stages: &[(&Plan, &Stage)]) -> Result<Vec<String>> {
    let is_chosen = |shard: &&ShardVerdict| stages.iter().any(|(_, stage)| stage.recipe.name == shard.recipe.name);
    loop {
        view.refresh()?;
        let holders: BTreeSet<_> =
            verdict::judge(view.facts())?.shards.iter().filter(is_chosen).flat_map(rerun::lease_holders).collect();
        view.look_at_leases(&Vec::from_iter(holders), WhenInDoubt::Wait)?;
        let (verdict, liveness) = (verdict::judge(view.facts())?, &view.facts().liveness);
        let live = verdict.shards.iter().filter(is_chosen).filter(|shard| rerun::is_still_running(shard, liveness));
        let is_cancelled = |shard: &&ShardVerdict| {
            shard.stopped.is_some()
                || verdict.cancellations.iter().any(|it| it.stops(Some(&shard.recipe.platform), it.attempt))
        };
        let Some(leaving) = live.clone().find(is_cancelled) else {
            return Ok(live.map(|shard| shard.name.to_owned()).collect());
        };
        log::info!("waiting for {} to stop", leaving.name);
        sys::signal::sleep(std::time::Duration::from_secs(1));
    }
}
