//! What `make` does with the plans that a build directory already has: keep them, set them aside, or clear them.

use std::collections::BTreeMap;

use common::names::Name;
use common::{Error, Result, checkout, settings};
use plan::{Plan, Stage};
use results::journal::Run;
use results::provenance::Provenance;

use super::dir::BuildDir;

/// The keys that say only where and when tests run. Machines may differ in them, as with `--workers auto`.
const HARMLESS_KEYS: [&str; 4] = ["agent", "order", "setup_seconds", "workers"];

/// Stores the plans, and gives those that hold: in a known build, a platform's first. `is_narrowed` says that other
/// platforms may have a `make` of their own.
pub fn store(build: &BuildDir, mut plans: Vec<Plan>, is_narrowed: bool) -> Result<Vec<Plan>> {
    let _in_use = build.hold()?;
    build.create()?;
    let _planning = build.planning_lock()?.wait()?;
    let (mut earlier, dropped) = plans_of_this_build(build)?;
    for plan in &mut plans {
        plan.agrees_with(&earlier)?;
        earlier.iter().filter(|it| it.platform == plan.platform).try_for_each(|it| require_same_way(it, plan))?;
        // Otherwise a leg on a newer commit would make the build green without the legs that it has set aside.
        let expected = plan.platforms.iter().chain(dropped.iter().filter(|_| is_narrowed));
        plan.platforms = plan::config::distinct(expected.cloned());
    }
    let keep = |plan: Plan| match earlier.iter().position(|it| it.platform == plan.platform) {
        Some(at) => {
            let first = earlier.swap_remove(at);
            log::info!(
                "this build has a plan for the platform {} already, with the same tests; it stays, with its shards",
                plan.platform
            );
            Ok(first)
        }
        None => build.add_plan(&plan).map(|_| plan),
    };
    plans.into_iter().map(keep).collect()
}

/// After a `make` that has failed, an earlier build's plan must not be run or reported in its place.
pub fn retire_earlier(build: &BuildDir) -> Result<()> {
    if build.created()?.is_none() {
        return Ok(());
    }
    let (_in_use, _planning) = (build.hold()?, build.planning_lock()?.wait()?);
    plans_of_this_build(build).map(drop)
}

/// The plans that a new `make` must keep. It takes any others out of the way, and gives the platforms that this build
/// had on another commit. Hold the planning lock.
fn plans_of_this_build(build: &BuildDir) -> Result<(Vec<Plan>, Vec<Name>)> {
    let id = settings::build();
    // Outside a known build nothing is adopted, so only whose a plan is matters, and a damaged one is no obstacle.
    let whole = || build.plans().unwrap_or_default();
    let plans = if id.is_some() { build.plans()? } else { build.plan_heads().unwrap_or_else(whole) };
    let here = Provenance { build: id.as_ref(), revision: checkout::revision() };
    let is_unshared = id.is_none() || build.is_local();
    let conflict = match plans.iter().find(|plan| (is_unshared || plan.build.is_none()) && plan.build != id) {
        Some(plan) => Some(plan.build.as_ref().map_or("no known build".to_owned(), |it| format!("the build {it}"))),
        None => plans.iter().find_map(|plan| here.conflict_with_plan(plan)),
    };
    match conflict {
        None if id.is_some() => return Ok((plans, Vec::new())),
        None => build.clear()?,
        Some(other) if build.is_running(&whole())? => {
            let (path, commit) = (build.path(), here.revision.short_commit());
            let message = format!("{path:?} belongs to {other}, which is still running; this is the commit {commit}");
            return Err(Error::bad_input(message)
                .hint("give each build a directory of its own, and all of its machines one commit"));
        }
        Some(other) if plans.iter().any(|plan| plan.build == id) && has_failed_in_another_job(build)? => {
            let commit = here.revision.short_commit();
            return Err(Error::bad_input(format!(
                "another job of this build has failed on {other}; this is the commit {commit}"
            ))
            .hint("give all jobs of a build one commit; for a fix, start a new build"));
        }
        Some(other) => {
            // The arguments of a message that is not logged are never evaluated.
            let aside = build.set_aside()?;
            log::warn!("the plan and results of {other} are set aside in {aside:?}");
        }
    }
    let own = plans.iter().filter(|plan| id.is_some() && plan.build == id);
    Ok((Vec::new(), own.flat_map(|plan| plan.platforms.iter().chain([&plan.platform])).cloned().collect()))
}

fn has_failed_in_another_job(build: &BuildDir) -> Result<bool> {
    let Some(own) = settings::ci_job() else { return Ok(false) };
    let attempt = settings::attempt()?;
    let is_anothers = |run: &Run| run.job.as_ref().is_some_and(|job| !own.is_retry_of(job, attempt > run.attempt));
    Ok(build.all_records()?.iter().any(|run| is_anothers(run) && run.end.as_ref().is_some_and(|end| !end.passed)))
}

/// Fails with 65 if `second` would run a stage's tests in another way than `first`, whose results would pass for its own.
fn require_same_way(first: &Plan, second: &Plan) -> Result<()> {
    for old in &first.stages {
        let Some(new) = second.stages.iter().find(|it| it.recipe.name == old.recipe.name) else { continue };
        let (old_keys, new_keys) = (keys_of(old), keys_of(new));
        let keys = old_keys.keys().chain(new_keys.keys()).map(String::as_str);
        let keys = keys.filter(|key| old_keys.get(*key) != new_keys.get(*key) && !HARMLESS_KEYS.contains(key));
        let keys = plan::config::distinct(keys.chain((seeds_of(old) != seeds_of(new)).then_some("seed")));
        if !keys.is_empty() {
            let (stage, keys) = (&old.recipe.name, keys.join(", "));
            return Err(Error::bad_input(format!("this build has planned the stage {stage} with another {keys}"))
                .hint("to run the tests another way too, give `make` another --platform, or a new SHARDYARD_BUILD"));
        }
    }
    Ok(())
}

fn keys_of(stage: &Stage) -> serde_json::Map<String, serde_json::Value> {
    let object = |value| serde_json::from_value::<serde_json::Map<_, _>>(value).unwrap_or_default();
    let mut keys = object(serde_json::json!(stage.recipe));
    for inner in ["source", "rules"] {
        let inner = keys.remove(inner).map(object).unwrap_or_default();
        keys.extend(inner);
    }
    keys
}

fn seeds_of(stage: &Stage) -> BTreeMap<&str, u32> {
    let planned = stage.shards.iter().flat_map(|shard| &shard.tests).map(|test| (&*test.id, test.seed));
    let reused = stage.reuse.reused.iter().map(|(id, it)| (&**id, it.seed));
    planned.chain(reused).filter_map(|(id, seed)| Some((id, seed?))).collect()
}
