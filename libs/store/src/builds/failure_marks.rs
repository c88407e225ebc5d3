//! The marks by which a stage's runs, on any machine, count towards its `max_failures`.

use std::path::{Path, PathBuf};

use common::{Error, Exit, IoContext, Result, settings};
use plan::config::Recipe;
use results::failure_limit::{self, FailureMark};
use sys::atomic::{self, Access};

use super::dir::BuildDir;

fn place(recipe: &Recipe) -> PathBuf {
    Path::new("queue").join(&*recipe.name).join("failures")
}

impl BuildDir {
    pub fn failure_marks(&self, recipe: &Recipe) -> Result<Vec<FailureMark>> {
        if recipe.max_failures.is_none() {
            return Ok(Vec::new());
        }
        Ok(self.names(place(recipe))?.iter().filter_map(|name| name.parse().ok()).collect())
    }

    pub fn add_failure_mark(&self, recipe: &Recipe, mark: &FailureMark) -> Result<()> {
        let path = self.dir(place(recipe))?.join(mark.to_string());
        atomic::write(&path, b"", Access::Shared).on("write", &path)
    }

    pub fn remove_failure_mark(&self, recipe: &Recipe, mark: &FailureMark) -> Result<()> {
        let path = self.path.join(place(recipe)).join(mark.to_string());
        sys::remove::tree(&path).on("remove", &path)
    }

    /// A shard that runs again replaces its results, so its failures count no longer.
    pub fn forget_failures_of(&self, recipe: &Recipe, shard: &str) -> Result<()> {
        let marks = self.failure_marks(recipe)?;
        marks.iter().filter(|mark| mark.run == shard).try_for_each(|mark| self.remove_failure_mark(recipe, mark))
    }

    /// Fails with 80 if this round of the stage has had its `max_failures`.
    pub fn refuse_after_max_failures(&self, recipe: &Recipe, round: u32) -> Result<()> {
        let failures = failure_limit::count(&self.failure_marks(recipe)?, round, settings::attempt()?);
        let Some(reason) = failure_limit::reason_to_stop(recipe, failures) else { return Ok(()) };
        Err(Error::new(Exit::Cancelled, reason).hint("`shard-plan rerun` goes on with what failed or never ran"))
    }
}
