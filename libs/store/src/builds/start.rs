//! Whether a stage may start: the commit, and cancellations.

use common::{Error, Exit, Result, checkout, settings};
use plan::{Plan, Stage};
use results::journal::Run;
use results::provenance;

use super::dir::BuildDir;

/// Fails with 65 if `stages` are of another commit than this machine has.
pub fn check_commit(stages: &[(&Plan, &Stage)]) -> Result<()> {
    stages.iter().try_for_each(|(plan, _)| provenance::require_commit_of(plan, checkout::revision()))
}

/// Agents are meant to share a stage's tests, and the legs of a matrix look just like them.
pub fn warn_if_done_by_another_job<'a>(what: &str, runs: impl IntoIterator<Item = &'a Run>) -> Result<()> {
    let (job, attempt) = (settings::ci_job(), settings::attempt()?);
    let is_anothers = |run: &&Run| run.attempt >= attempt && (job.is_none() || run.job != job);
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
