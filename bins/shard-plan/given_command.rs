//! The command after `--`.

use std::ffi::OsString;

use common::{Error, Result, output, settings};
use plan::{Plan, Stage};
use results::journal::Cancellation;
use store::builds::BuildDir;

/// Fails with 65 if one of `stages` reuses passes of its own command, and the `words` after `--` are another. The shards
/// that are refused keep the report from being green; where there are none, a cancellation does.
pub fn check(build: &BuildDir, stages: &[(&Plan, &Stage)], words: &[OsString]) -> Result<()> {
    let mut refusal = Ok(());
    for (plan, stage) in stages.iter().filter(|(_, stage)| !stage.reuse.reused.is_empty()) {
        let (recipe, cause) = (&stage.recipe, Some(results::reuse::cause_of_other_command(stage)));
        let usual = runners::table::of(&recipe.source)?.usual_program();
        if words.is_empty() || exec::Program::of_source(&recipe.source, usual).is_same_as(words) {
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
