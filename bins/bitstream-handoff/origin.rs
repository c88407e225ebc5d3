//! Where a package comes from.

use std::time::Duration;

use common::settings::{self, BuildId};
use common::{Error, Result};
use sys::child::Spec;

const GIT_LIMIT: Duration = Duration::from_secs(20);

pub fn build() -> Result<BuildId> {
    settings::build().ok_or_else(|| {
        Error::usage("a package belongs to a build, and no CI system names one here")
            .hint("set SHARDYARD_BUILD, and SHARDYARD_JOB for the pipeline")
    })
}

/// `SHARDYARD_COMMIT`, else the CI system's, else that of the working directory.
pub fn commit() -> Option<String> {
    settings::var("SHARDYARD_COMMIT").or_else(|| settings::ci().commit).or_else(|| {
        let git = Spec::new("git").args(["rev-parse", "--verify", "--quiet", "HEAD"]).capture(GIT_LIMIT).ok()?;
        git.status.success().then(|| String::from_utf8_lossy(&git.stdout).trim().to_owned())
    })
}
