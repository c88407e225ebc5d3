//! One record, and what is known of its job.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use scheduler::{JobId, JobName};
use store::jobs::{Owned, Record};

/// One record, and the job or jobs that the scheduler has for it.
pub struct Submission {
    pub owned: Owned,
    pub name: JobName,
    pub id: OnceLock<JobId>,
    /// The scheduler may have a job of this name whose id we have not seen.
    pub in_doubt: AtomicBool,
    /// Set once no job is left to kill.
    pub withdrawn: OnceLock<()>,
}

impl Submission {
    pub fn record(&self) -> &Record {
        self.owned.record()
    }
}
