//! What `make` does with the plans that a build directory already has: keep them, set them aside, or clear them.

use common::names::Name;
use common::{Error, Result, checkout, output, settings};
use plan::Plan;
use results::provenance::Provenance;

use super::dir::BuildDir;

/// Stores the plans, and gives those that hold: in a known build, a platform's first.
pub fn store(build: &BuildDir, plans: Vec<Plan>) -> Result<Vec<Plan>> {
    let _in_use = build.hold()?;
    build.create()?;
    let _planning = build.planning_lock()?.wait()?;
    let platforms: Vec<Name> = plans.iter().map(|plan| plan.platform.clone()).collect();
    let mut earlier = plans_of_this_build(build, &platforms)?;
    plans.iter().try_for_each(|plan| plan.agrees_with(&earlier))?;
    let keep = |plan: Plan| match earlier.iter().position(|it| it.platform == plan.platform) {
        Some(at) => {
            let first = earlier.swap_remove(at);
            log::info!(
                "this build has a plan for the platform {} already, with the same tests; it stays",
                plan.platform
            );
            for (stage, keys) in differences(&first, &plan) {
                log::warn!(
                    "the stage {stage} keeps the first plan's {}; to run the tests another way too, give `make` \
                     another --platform",
                    keys.join(", ")
                );
            }
            warn_of_reuse_that_stays(&first, &plan);
            Ok(first)
        }
        None => build.add_plan(&plan).map(|_| plan),
    };
    plans.into_iter().map(keep).collect()
}

/// The records move on, and machines differ, so a later `make` may find less to reuse than the first.
fn warn_of_reuse_that_stays(first: &Plan, second: &Plan) {
    for (old, new) in first.stages.iter().zip(&second.stages) {
        let stay = new.reuse.must_run.iter().filter(|(id, _)| old.reuse.reused.contains_key(*id));
        let stay: Vec<String> = stay.map(|(id, why)| format!("{id}: {why}")).collect();
        if !stay.is_empty() {
            let tests = output::count(stay.len(), "test");
            log::warn!("the first plan reuses {tests} that this one would run:{}", output::some(&stay, 5));
        }
    }
}

/// After a `make` that has failed, an earlier build's plan must not be run or reported in its place.
pub fn retire_earlier(build: &BuildDir) -> Result<()> {
    if build.created()?.is_none() {
        return Ok(());
    }
    let (_in_use, _planning) = (build.hold()?, build.planning_lock()?.wait()?);
    plans_of_this_build(build, &[]).map(drop)
}

/// The plans that a new `make` must keep. It takes any others out of the way. Hold the planning lock.
fn plans_of_this_build(build: &BuildDir, platforms: &[Name]) -> Result<Vec<Plan>> {
    let id = settings::build();
    // Outside a known build nothing is adopted, so only whose a plan is matters, and a damaged one is no obstacle.
    let whole = || build.plans().unwrap_or_default();
    let plans = if id.is_some() { build.plans()? } else { build.plan_heads().unwrap_or_else(whole) };
    let here = Provenance { build: id.as_ref(), revision: checkout::revision() };
    let is_unshared = id.is_none() || build.is_local();
    let conflict = match plans.iter().find(|plan| is_unshared && plan.build != id) {
        Some(plan) => Some(plan.build.as_ref().map_or("no known build".to_owned(), |it| format!("the build {it}"))),
        None if id.is_some() => here.conflict_with_plans(&plans, &build.reruns()?, platforms),
        None => here.conflict_with_plans(&plans, &[], platforms),
    };
    match conflict {
        None if id.is_some() => return Ok(plans),
        None => build.clear()?,
        Some(other) if build.is_running(&whole())? => {
            let (path, commit) = (build.path(), here.revision.short_commit());
            let message = format!("{path:?} belongs to {other}, which is still running; this is the commit {commit}");
            return Err(Error::bad_input(message)
                .hint("give each build a directory of its own, and all of its machines one commit"));
        }
        Some(other) => {
            // The arguments of a message that is not logged are never evaluated.
            let aside = build.set_aside()?;
            log::warn!("the plan and results of {other} are set aside in {aside:?}");
        }
    }
    Ok(Vec::new())
}

/// For each stage that `second` would run in another way than `first`, the keys that differ.
fn differences<'a>(first: &'a Plan, second: &Plan) -> Vec<(&'a Name, Vec<String>)> {
    let keys_of = |stage: &plan::Stage| {
        let object = |value| serde_json::from_value::<serde_json::Map<_, _>>(value).unwrap_or_default();
        let mut keys = object(serde_json::json!(stage.recipe));
        let source = keys.remove("source").map(object).unwrap_or_default();
        // With reuse, the number of shards may follow from the records.
        let shards = stage.recipe.reuse.is_none().then(|| ("shards".to_owned(), stage.shards.len().into()));
        keys.extend(source.into_iter().chain(shards));
        keys
    };
    let differing = |stage: &'a plan::Stage| {
        let old = keys_of(stage);
        let new = keys_of(second.stages.iter().find(|it| it.recipe.name == stage.recipe.name)?);
        let keys = old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key)).cloned();
        Some((&stage.recipe.name, plan::config::distinct(keys))).filter(|(_, keys)| !keys.is_empty())
    };
    first.stages.iter().filter_map(differing).collect()
}
