//! A scheduler together with the time that a call to it may take. The calls are described at [`Scheduler`].

use std::collections::BTreeMap;
use std::time::Duration;

use common::{Result, settings, units};

use crate::interface::Scheduler;
use crate::job::{Ending, JobId, JobName, ListedJob};
use crate::request::{Force, KillAnswer, Request, SubmitAnswer};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(45);

#[derive(Clone, Copy)]
pub struct Client {
    pub scheduler: &'static dyn Scheduler,
    pub timeout: Duration,
}

impl Client {
    pub fn from_env(scheduler: &'static dyn Scheduler) -> Result<Self> {
        let timeout = settings::parsed(scheduler.description().timeout_variable, units::parse_duration)?;
        Ok(Self { scheduler, timeout: timeout.unwrap_or(DEFAULT_TIMEOUT) })
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub fn submit(&self, request: &Request) -> Result<SubmitAnswer> {
        self.scheduler.submit(self.timeout, request)
    }

    pub fn list(&self, user: Option<&str>) -> Result<Vec<ListedJob>> {
        self.scheduler.list(self.timeout, user)
    }

    pub fn named(&self, name: &JobName) -> Result<Vec<ListedJob>> {
        self.scheduler.named(self.timeout, name)
    }

    pub fn look_up(&self, id: JobId) -> Result<Option<ListedJob>> {
        self.scheduler.look_up(self.timeout, id)
    }

    pub fn pending_reasons(&self, ids: &[JobId]) -> BTreeMap<JobId, String> {
        self.scheduler.pending_reasons(self.timeout, ids)
    }

    pub fn kill(&self, ids: &[JobId], force: Force) -> Result<BTreeMap<JobId, KillAnswer>> {
        self.scheduler.kill(self.timeout, ids, force)
    }

    pub fn ending(&self, id: JobId, report: &str) -> Ending {
        self.scheduler.ending(self.timeout, id, report)
    }
}
