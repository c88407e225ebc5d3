//! Whether a stage may start: the commit, cancellations, and the stages that it needs.

use common::{Error, Exit, Result, checkout, settings};
use plan::config::{self, Recipe};
use plan::{Plan, Stage};
use results::journal::Run;
use results::provenance::{self, Provenance};
use results::verdict::{self, Status};
use store::builds::BuildDir;

#[derive(Debug, PartialEq, Eq)]
pub enum Needs {
    Met,
    /// For these shards, each with whether `run` is at work on it.
    Waiting(Vec<(String, bool)>),
    Failed(String),
}

/// Fails with 65 if `stages` are to run on another commit than this machine has. Gives warnings where that is allowed.
pub fn check_commit(build: &BuildDir, stages: &[(&Plan, &Stage)]) -> Result<Vec<String>> {
    let (id, reruns) = (settings::build(), build.reruns()?);
    let here = Provenance { build: id.as_ref(), revision: checkout::revision() };
    let checked = stages.iter().map(|(plan, it)| here.may_run(provenance::expected(plan, &it.recipe.name, &reruns)));
    Ok(config::distinct(checked.collect::<Result<Vec<_>>>()?.into_iter().flatten()))
}

/// The legs of a user's own matrix share one build, so without a platform each they take each other's work for their own.
pub fn warn_if_done_by_another_job<'a>(what: &str, runs: impl IntoIterator<Item = &'a Run>) -> Result<()> {
    let (job, attempt) = (settings::ci().job_digest, settings::attempt()?);
    let is_anothers = |run: &&Run| run.attempt >= attempt && (job.is_none() || run.ci_job != job);
    if let Some(run) = runs.into_iter().find(is_anothers) {
        log::warn!(
            "{what}: another job of this build was there first, on {}. If the two are legs of a matrix that should each \
             run every test, give each its own --platform in `make`",
            run.host
        );
    }
    Ok(())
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
    if let Some(need) = verdict::BuildProgress::of(&facts)?.failed_need(recipe) {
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
