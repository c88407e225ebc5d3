//! The stage that a run belongs to.

use common::storage::persist;
use common::{Result, settings};
use plan::config::OnFailure;
use plan::{Plan, Stage};
use results::journal::Cancellation;
use runners::{Program, Runner};
use store::builds::BuildDir;

/// What to run, and as what.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub build: &'a BuildDir,
    pub plan: &'a Plan,
    pub stage: &'a Stage,
    /// The words after `--`.
    pub command: &'a [std::ffi::OsString],
    pub round: u32,
}

impl Task<'_> {
    /// Fails unless this machine can run the stage.
    pub fn check(&self) -> Result<(&'static dyn Runner, Program)> {
        crate::space::require(self.plan.min_free)?;
        let runner = runners::table::of(&self.stage.recipe.source)?;
        Ok((runner, Program::of(&self.stage.recipe, runner.usual_program(), self.command)?))
    }

    /// Cancels what `on_failure` says, in the name of `cause`.
    pub fn on_failure(&self, cause: &str) -> Result<()> {
        let recipe = &self.stage.recipe;
        let platform = match recipe.on_failure {
            OnFailure::Continue => return Ok(()),
            OnFailure::CancelPlatform => Some(recipe.platform.clone()),
            OnFailure::CancelBuild => None,
        };
        log::warn!(
            "cancelling {}",
            platform.as_ref().map_or("the build".to_owned(), |it| format!("the platform {it}"))
        );
        let (id, attempt) = (sys::host::random_id(), settings::attempt()?);
        let cancellation =
            Cancellation { id, platform, reason: format!("{cause} failed"), cause: Some(cause.to_owned()), attempt };
        persist(|| self.build.cancel(&cancellation))
    }
}
