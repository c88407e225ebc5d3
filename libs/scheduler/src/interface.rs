//! What a scheduler must provide.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::time::Duration;

use common::Result;

use crate::job::{Ending, JobId, JobName, ListedJob};
use crate::request::{Force, KillAnswer, Request, SubmitAnswer};

/// A scheduler's names for things.
pub struct Description {
    /// In `--mode`, in job records and in JSON. It can never change.
    pub key: &'static str,
    /// In messages.
    pub title: &'static str,
    /// Where this is on PATH, the scheduler counts as installed.
    pub submit_program: &'static str,
    /// The other programs that we call.
    pub other_programs: &'static [&'static str],
    /// What [`Force::Remove`] runs, for messages.
    pub remove_command: &'static str,
    /// Holds a job's id, inside the job.
    pub job_id_variable: &'static str,
    /// Its value tells one cluster from another on the same machine.
    pub cluster_variable: &'static str,
    /// Our setting for how long one call may take.
    pub timeout_variable: &'static str,
    /// The variables that a job would not inherit as they are: we set or remove them for its programs, or it does.
    pub overridden_variables: &'static [&'static str],
    /// Whether a job can bring [`Request::pre_exec`] and [`Request::post_exec`].
    pub has_hooks: bool,
    /// Whether a job's command may get a signal before the process that started it.
    pub signals_children_first: bool,
}

/// What a scheduler tells a command that it runs before or after a job.
pub struct HookCall {
    pub job_name: String,
    /// The status with which a command before the job ends it for good.
    pub abort_code: u8,
    /// The job has gone back to its queue.
    pub is_requeued: bool,
}

/// `timeout` bounds each command that a method runs. An answer that is not understood is an error, never "no such job".
/// A state that is not understood is a doubt about that job alone.
pub trait Scheduler: Sync {
    fn description(&self) -> &'static Description;

    /// Refuses those of the user's own arguments that would hide the job from us.
    fn check_extra_arguments(&self, words: &[String]) -> Result<()>;

    /// Refuses a [`Request::resource`] that it cannot express.
    fn check_resource(&self, _resource: &str) -> Result<()> {
        Ok(())
    }

    /// An error means that no job was made.
    fn submit(&self, timeout: Duration, request: &Request) -> Result<SubmitAnswer>;

    /// Our unfinished and recently finished jobs: the caller's, or those of `user`. A live job can be missing from one
    /// answer, so absence proves nothing.
    fn list(&self, timeout: Duration, user: Option<&str>) -> Result<Vec<ListedJob>>;

    /// The jobs of this name. There are several if a submission that seemed to fail was made again.
    fn named(&self, timeout: Duration, name: &JobName) -> Result<Vec<ListedJob>>;

    /// The job that has this id now. `None` only if the scheduler says that there is none.
    fn look_up(&self, timeout: Duration, id: JobId) -> Result<Option<ListedJob>>;

    /// Why these jobs are pending, as far as the scheduler says.
    fn pending_reasons(&self, timeout: Duration, ids: &[JobId]) -> BTreeMap<JobId, String>;

    /// Gives an answer for each id. With no ids, it runs no command.
    fn kill(&self, timeout: Duration, ids: &[JobId], force: Force) -> Result<BTreeMap<JobId, KillAnswer>>;

    /// How a job ended, as far as the scheduler remembers, or has written into `report`, the end of [`Request::report`].
    fn ending(&self, timeout: Duration, id: JobId, report: &str) -> Ending;

    /// The part of [`Request::report`] that the job's shell printed.
    fn shell_output<'a>(&self, report: &'a str) -> &'a str;

    /// From our environment; `None` unless this scheduler has started us for some job.
    fn hook_call(&self) -> Option<HookCall>;

    /// Whether this machine has the scheduler at all, in working order or not.
    fn is_installed(&self) -> bool {
        let path = std::env::var_os("PATH").unwrap_or_default();
        std::env::split_paths(&path).any(|dir| dir.join(self.description().submit_program).symlink_metadata().is_ok())
    }
}

impl Display for dyn Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.description().title)
    }
}
