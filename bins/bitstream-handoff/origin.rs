//! Where a package comes from: this build, and its branch.

use common::settings::{self, BuildId};
use common::{Error, Result, checkout};
use store::builds::BuildDir;
use store::packages::{Branch, BuildBranch, is_job_of};
use store::planned::heads;

pub fn build() -> Result<BuildId> {
    settings::build().ok_or_else(|| {
        Error::usage("a package belongs to a build, and no CI system names one here")
            .hint("set SHARDYARD_BUILD, and SHARDYARD_JOB for the pipeline")
    })
}

/// The plan has the first word, since a later step may have no checkout.
pub fn branch(id: &BuildId, dir: &BuildDir) -> Result<BuildBranch> {
    let (planned, trunk) = match heads::branch(dir.path(), Some(id))? {
        Some(planned) => planned,
        None => (Branch::default(), store::history::trunk()?),
    };
    let branch = if planned == Branch::default() { Branch::of(checkout::revision()) } else { planned };
    Ok(BuildBranch::new(branch, trunk.as_deref(), has_own_job(id)))
}

/// A multibranch project of Jenkins's has a job for each branch, so whoever names that job has chosen the branch.
fn has_own_job(id: &BuildId) -> bool {
    settings::var("JOB_NAME").as_ref() == Some(&id.job)
        && settings::var("BRANCH_NAME").is_some_and(|branch| is_job_of(&id.job, &branch))
}
