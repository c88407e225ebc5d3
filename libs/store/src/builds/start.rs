//! Whether a stage may start: the commit, and cancellations.

use common::{Error, Exit, Result, checkout, settings};
use plan::config;
use plan::{Plan, Stage};
use results::journal::Run;
use results::provenance::{self, Provenance};

use super::dir::BuildDir;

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
