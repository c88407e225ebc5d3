//! Cancellations. One is lifted by a second file, so that copying an older directory over a newer one cannot bring it back.

use common::storage::persist;
use common::{IoContext, Result, settings};
use plan::config::{OnFailure, Recipe};
use results::journal::Cancellation;
use sys::atomic::{self, Access};

use super::dir::BuildDir;
use crate::record;

impl BuildDir {
    /// Those that have not been lifted.
    pub fn cancellations(&self) -> Result<Vec<Cancellation>> {
        let names = self.names("cancel")?;
        let is_lifted = |id: &str| names.contains(&format!("{id}.lifted"));
        let in_force = names.iter().filter(|name| name.strip_suffix(".json").is_some_and(|id| !is_lifted(id)));
        in_force.filter_map(|name| record::read(&self.path.join("cancel").join(name)).transpose()).collect()
    }

    /// What stops the work of `platform` in `attempt`, if anything does.
    pub fn cancellation(&self, platform: Option<&str>, attempt: u32) -> Result<Option<Cancellation>> {
        Ok(self.cancellations()?.into_iter().find(|it| it.stops(platform, attempt)))
    }

    /// Doubt is not death, so storage that does not answer cancels nothing.
    pub fn is_cancelled(&self, platform: Option<&str>, attempt: u32) -> bool {
        matches!(self.cancellation(platform, attempt), Ok(Some(_)))
    }

    pub fn cancel(&self, cancellation: &Cancellation) -> Result<()> {
        record::write(&self.dir("cancel")?.join(format!("{}.json", cancellation.id)), cancellation)
    }

    /// Cancels what the `on_failure` of `recipe` says, in the name of `cause`.
    pub fn cancel_after_failure(&self, recipe: &Recipe, cause: &str) -> Result<()> {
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
        persist(|| self.cancel(&cancellation))
    }

    pub fn lift(&self, is_over: impl Fn(&Cancellation) -> bool) -> Result<()> {
        for cancellation in
            self.cancellations()?.into_iter().filter(|it| sys::host::is_random_id(&it.id) && is_over(it))
        {
            let path = self.path.join("cancel").join(format!("{}.lifted", cancellation.id));
            atomic::write(&path, b"", Access::Shared).on("write", &path)?;
            log::info!("lifted the cancellation ({})", cancellation.reason);
        }
        Ok(())
    }
}
