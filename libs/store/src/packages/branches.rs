//! Which branch a build is of, and whose packages a reader is given. Pure.

use common::revision::RefKind;
pub use history::outcomes::Branch;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BuildBranch {
    #[serde(flatten)]
    pub branch: Branch,
    /// Whether its packages go to those who name only the job. So do the trunk's; those of a job that builds one branch
    /// alone; and those of no known branch, unless the job had a trunk by then.
    pub is_default: bool,
}

impl BuildBranch {
    /// `trunk` is the configuration's key.
    pub fn new(branch: Branch, trunk: Option<&str>, has_own_job: bool) -> Self {
        Self { is_default: has_own_job || branch.is_trunk(trunk) || branch == Branch::default(), branch }
    }

    pub fn is_known(&self) -> bool {
        self.branch != Branch::default()
    }

    /// Whether this corrects what an earlier step of the build recorded: a container may see neither the CI system's
    /// variables nor the configuration. Of two branches, the one that is not the trunk is believed.
    pub(super) fn corrects(&self, recorded: &Self) -> bool {
        let by_default = match self.branch == recorded.branch {
            true => self.is_default && !recorded.is_default,
            false => !self.is_default && recorded.is_default,
        };
        self.is_known() && (by_default || !recorded.is_known())
    }
}

/// Whose packages a reader wants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Choice {
    Default,
    /// Those who do not know their own branch get the default too.
    Of(Branch),
    Any,
}

impl Choice {
    pub fn takes(&self, build: &BuildBranch) -> bool {
        match self {
            Self::Default => build.is_default,
            Self::Of(branch) => build.branch == *branch || (*branch == Branch::default() && build.is_default),
            Self::Any => true,
        }
    }

    /// Whether `newer` may have been meant to replace the package of `found`. If either's branch is not known, it may.
    pub(super) fn may_outdate(&self, newer: &BuildBranch, found: &BuildBranch) -> bool {
        let may_be_one_branch = match (newer.is_known(), found.is_known()) {
            (true, true) => newer.branch == found.branch,
            (true, false) => newer.branch.kind == RefKind::Branch,
            (false, _) => *self == Self::Default,
        };
        self.takes(newer) || may_be_one_branch
    }
}

/// Whether `job` has the name that a multibranch project of Jenkins's gives to the job of `branch`.
pub fn is_job_of(job: &str, branch: &str) -> bool {
    job.ends_with(&format!("/{}", branch.replace('/', "%2F")))
}

/// For people.
pub fn describe(branch: &Branch) -> String {
    match (branch.kind, &branch.name) {
        (RefKind::Branch, Some(name)) => format!("the branch {name:?}"),
        (RefKind::Branch, None) => "no known branch".to_owned(),
        (RefKind::Tag, Some(name)) => format!("the tag {name:?}"),
        (RefKind::Tag, None) => "a tag".to_owned(),
        (RefKind::PullRequest, Some(name)) => format!("a pull request from {name:?}"),
        (RefKind::PullRequest, None) => "a pull request".to_owned(),
    }
}
