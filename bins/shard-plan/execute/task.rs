//! The stage that a run belongs to.

use std::ffi::OsString;
use std::path::Path;

use common::Result;
use exec::Program;
use plan::{Plan, Stage};
use runners::Runner;
use store::builds::BuildDir;

/// Directories in a run's own.
pub const LOGS: &str = "logs";
pub const GATHERED: &str = "gathered";

/// What to run, and as what.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub build: &'a BuildDir,
    pub plan: &'a Plan,
    pub stage: &'a Stage,
    /// The words after `--`.
    pub command: &'a [OsString],
    pub round: u32,
}

impl Task<'_> {
    /// Fails unless this machine can run the stage.
    pub fn check(&self) -> Result<(&'static dyn Runner, Program)> {
        let known = self.variables(&self.stage.recipe.name, "run", Path::new("/run"));
        crate::space::require(self.plan.min_free, &self.plan.min_free_at, &known)?;
        super::outputs::patterns(&self.stage.recipe, &known, self.build.path())?;
        let runner = runners::table::of_recipe(&self.stage.recipe)?;
        Ok((runner, Program::of(&self.stage.recipe, runner.usual_program(), self.command)?))
    }

    /// What every command gets, in the run with this name and id whose directory is `dir`.
    pub fn variables(&self, name: &str, id: &str, dir: &Path) -> Vec<(&'static str, OsString)> {
        let recipe = &self.stage.recipe;
        let mut variables = vec![
            ("SHARDYARD_SHARD", name.into()),
            (common::delays::VARIABLE, dir.into()),
            ("SHARDYARD_STAGE", recipe.name.to_string().into()),
            ("SHARDYARD_PLATFORM", recipe.platform.to_string().into()),
            ("SHARDYARD_WORKERS", recipe.workers.to_string().into()),
            ("SHARDYARD_BUILD_DIR", self.build.path().into()),
            ("SHARDYARD_RUN", id.into()),
            ("SHARDYARD_LOGS", dir.join(LOGS).into()),
            // A command that lists its inputs must go on working where it is not watched.
            (exec::watch::DEPS, dir.join("unread-deps").into()),
            (exec::METRICS, dir.join(super::metrics::OF_NO_TASK).into()),
        ];
        variables.extend((!recipe.needs.is_empty()).then(|| ("SHARDYARD_INPUTS", dir.join(GATHERED).into())));
        variables.extend(self.plan.reuses_nothing.then(|| (reuse::command::NO_REUSE, "1".into())));
        variables
    }

    /// Cancels what `on_failure` says, in the name of `cause`.
    pub fn on_failure(&self, cause: &str) -> Result<()> {
        self.build.cancel_after_failure(&self.stage.recipe, cause)
    }
}
