//! What we ask of a scheduler, and what it answers.

use std::ffi::OsString;
use std::time::Duration;

use crate::job::{JobId, JobName};

#[derive(Clone, Debug)]
pub struct Request {
    pub name: JobName,
    pub queue: Option<String>,
    pub cores: Option<u32>,
    /// In bytes: both the limit and the reservation.
    pub memory: Option<u64>,
    pub walltime: Option<Duration>,
    pub resource: Option<String>,
    /// The file for the scheduler's report on the job.
    pub report: String,
    pub pre_exec: Vec<String>,
    pub post_exec: Vec<String>,
    /// More arguments for the submitting program, as they are.
    pub extra: Vec<String>,
    pub command: Vec<String>,
    /// Added to our environment, which the job inherits.
    pub variables: Vec<(String, OsString)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SubmitAnswer {
    Accepted(JobId),
    /// The scheduler turned it down, in these words, and would again.
    Refused(String),
    /// No job was made, since too many are pending. There may be room later.
    QueueFull(String),
    /// No id came back. The job may exist all the same: look for its name.
    Unsure {
        words: String,
        may_pass: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Force {
    /// The scheduler's usual signals, which leave the job time to clear up.
    Ask,
    Kill,
    /// Out of the scheduler, even if its host does not answer.
    Remove,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KillAnswer {
    /// It may take a while to die.
    Signalled,
    AlreadyOver,
    /// Only its owner or an administrator may.
    Denied,
    Failed(String),
}
