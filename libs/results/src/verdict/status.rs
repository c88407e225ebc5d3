//! How a shard has come out, and why.

use common::names::Name;
use serde::Serialize;

/// In rising order of how much they say about a platform.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    #[default]
    Unfinished,
    Cancelled,
    Failed,
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(["passed", "unfinished", "cancelled", "failed"][*self as usize])
    }
}

/// Why a shard has its status.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Reason {
    Passed,
    FailedOutsideTests,
    /// This many.
    FailedTests(usize),
    /// It ended with no result for this many tests.
    MissingResults(usize),
    /// Its record says that it failed, and its journal shows no failure.
    DamagedJournal,
    /// With the reason that was given.
    Cancelled(String),
    /// It needs this stage, which did not pass.
    FailedNeed(Name),
    #[default]
    NeverStarted,
    AwaitsRerun,
    /// It has run, but this stage, which it gathers from or was ahead of, has ended a run since.
    Outdated(Name),
    /// It still runs, or was killed.
    NotEnded,
}

impl Reason {
    pub fn status(&self) -> Status {
        match self {
            Self::Passed => Status::Passed,
            Self::FailedOutsideTests | Self::FailedTests(_) | Self::MissingResults(_) | Self::DamagedJournal => {
                Status::Failed
            }
            Self::Cancelled(_) | Self::FailedNeed(_) => Status::Cancelled,
            Self::NeverStarted | Self::AwaitsRerun | Self::Outdated(_) | Self::NotEnded => Status::Unfinished,
        }
    }
}
