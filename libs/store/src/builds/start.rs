//! Whether a stage may start: the commit, the command, and cancellations.

use std::ffi::OsString;

use common::{Error, Exit, Result, checkout, output, settings};
use plan::{Plan, Stage};
use results::journal::{Cancellation, Run};
use results::provenance;

use super::dir::BuildDir;

/// Fails with 65 if `stages` are of another commit than this machine has.
pub fn check_commit(stages: &[(&Plan, &Stage)]) -> Result<()> {
    stages.iter().try_for_each(|(plan, _)| provenance::require_commit_of(plan, checkout::revision()))
}

/// Fails with 65 if one of `stages` reuses passes of its own command, and the `words` after `--` are another. The shards
/// that are refused keep the report from being green; where there are none, a cancellation does.
pub fn check_command(build: &BuildDir, stages: &[(&Plan, &Stage)], words: &[OsString]) -> Result<()> {
    let mut refusal = Ok(());
    for (plan, stage) in stages.iter().filter(|(_, stage)| !stage.reuse.reused.is_empty()) {
        let (recipe, cause) = (&stage.recipe, Some(results::reuse::cause_of_other_command(stage)));
        let usual = runners::table::of(&recipe.source)?.usual_program();
        if words.is_empty() || runners::Program::of_source(&recipe.source, usual).is_same_as(words) {
            build.lift(|it| it.cause == cause)?;
            continue;
        }
        let tests = output::count(stage.reuse.reused.len(), "test");
        let reason = format!("{} reuses {tests} that passed with another command than the one after --", recipe.name);
        if !stage.shards.iter().any(|shard| stage.has_work(shard)) {
            let (id, platform, attempt) = (sys::host::random_id(), Some(plan.platform.clone()), settings::attempt()?);
            build.cancel(&Cancellation { id, platform, reason: reason.clone(), cause, attempt })?;
        }
        let hint = "leave the command out; or, in a new build, give it to `make` as --command, or plan with --no-reuse";
        refusal = refusal.and(Err(Error::bad_input(reason).hint(hint)));
    }
    refusal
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
