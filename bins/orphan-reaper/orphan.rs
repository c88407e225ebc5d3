//! A record whose work should end.

use common::Result;
use lease::Watcher;
use store::jobs::{Job, Reason, Record};
use sys::process::Life;

pub struct Orphan {
    pub record: Record,
    pub job: Job,
    /// Who wrote the record. Only that user's jobs and processes are touched.
    pub uid: u32,
    pub reason: Reason,
    /// The owner's lease, as last seen.
    pub lease: Watcher,
}

impl Orphan {
    /// Makes the judgement final, and says whether it stands: an owner that renews its lease even now keeps its work.
    pub fn condemn(&self) -> Result<bool> {
        let stands = match self.reason {
            Reason::OwnerGone if self.job.owner.life() == Life::Gone => self.lease.revoke_now()?,
            Reason::OwnerGone => self.lease.revoke()?,
            Reason::Cancelled | Reason::Aborted => true,
        };
        // This only explains, so a full disk must not keep a job alive.
        if stands && let Err(error) = self.record.stop(self.reason) {
            log::debug!("{error}");
        }
        Ok(stands)
    }

    /// Whether the owner will start nothing more, and no longer needs the record.
    pub fn is_abandoned(&self) -> bool {
        (self.job.owner.life() == Life::Gone && self.lease.revoke_now() == Ok(true)) || self.lease.revoke() == Ok(true)
    }
}
