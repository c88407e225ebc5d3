//! The stage that a run belongs to.

use common::Result;
use plan::{Plan, Stage};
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
        self.build.cancel_after_failure(&self.stage.recipe, cause)
    }
}
