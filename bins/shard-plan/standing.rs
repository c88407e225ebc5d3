//! Whether a stage may start: cancellations, and the stages that it needs.

use common::{Error, Exit, Result, settings};
use plan::Plan;
use plan::config::Recipe;
use store::builds::BuildDir;
use timing::verdict::{self, Status};

#[derive(Debug, PartialEq, Eq)]
pub enum Needs {
    Met,
    /// For these shards, each with whether `run` is at work on it.
    Waiting(Vec<(String, bool)>),
    Failed(String),
}

/// Fails with 80 if the work of `platform` is cancelled.
pub fn refuse_if_cancelled(build: &BuildDir, platform: Option<&str>) -> Result<()> {
    let Some(cancellation) = build.cancellation(platform, settings::attempt()?)? else { return Ok(()) };
    let what = cancellation.platform.map_or("the build".to_owned(), |it| format!("the platform {it}"));
    Err(Error::new(Exit::Cancelled, format!("{what} was cancelled: {}", cancellation.reason))
        .hint("`shard-plan rerun` lifts that"))
}

pub fn skipped(recipe: &Recipe, need: &str) -> Error {
    Error::new(Exit::Cancelled, format!("{} is skipped: it needs {need}, which did not pass", recipe.name))
}

/// A need that was not planned is met.
pub fn needs(build: &BuildDir, plans: &[Plan], recipe: &Recipe) -> Result<Needs> {
    if recipe.needs.is_empty() {
        return Ok(Needs::Met);
    }
    let (stages, mut wanted, mut next) = (plan::stages_of(plans), recipe.needs.clone(), 0);
    while let Some(need) = wanted.get(next).cloned() {
        let theirs =
            stages.iter().filter(|(_, stage)| stage.recipe.name == need).flat_map(|(_, stage)| &stage.recipe.needs);
        wanted = plan::config::distinct(wanted.into_iter().chain(theirs.cloned()));
        next += 1;
    }
    let mut plans = plans.to_vec();
    plans.iter_mut().for_each(|plan| plan.stages.retain(|stage| wanted.contains(&stage.recipe.name)));
    let (mut facts, attempt) =
        (build.facts_of(plans, |stage| wanted.iter().any(|it| **it == *stage))?, settings::attempt()?);
    facts.cancellations.retain(|it| it.attempt >= attempt);
    let verdict = verdict::judge(&facts)?;
    if let Some(need) = verdict.failed_need(recipe) {
        return Ok(Needs::Failed(need.to_string()));
    }
    let open = verdict.shards.iter().filter(|it| recipe.needs.contains(&it.recipe.name) && it.status != Status::Passed);
    let open: Vec<_> = open
        .map(|it| {
            (it.name.to_owned(), it.runs.last().is_some_and(|run| run.run.shard.is_some() && run.run.end.is_none()))
        })
        .collect();
    Ok(if open.is_empty() { Needs::Met } else { Needs::Waiting(open) })
}
