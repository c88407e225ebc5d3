//! sbatch, squeue and scancel, and their parsers. Nothing here needs the accounting database, which a site may lack.
//!
//! One status stands for an unknown job and for a controller that does not answer, so the words decide.

mod command;
mod ending;
mod job_variables;
mod sbatch;
mod scancel;
mod squeue;

use std::collections::BTreeMap;
use std::time::Duration;

use common::Result;

use crate::interface::{Description, HookCall, Scheduler};
use crate::job::{Ending, JobId, JobName, ListedJob};
use crate::request::{Force, KillAnswer, Request, SubmitAnswer};

pub struct Slurm;

impl Scheduler for Slurm {
    fn description(&self) -> &'static Description {
        &Description {
            key: "slurm",
            title: "Slurm",
            submit_program: "sbatch",
            other_programs: &["squeue", "scancel"],
            remove_command: "scancel",
            job_id_variable: "SLURM_JOB_ID",
            cluster_variable: "SLURM_CONF",
            timeout_variable: "SHARDYARD_LSF_TIMEOUT",
            overridden_variables: &["SBATCH_WAIT", "SBATCH_ERROR", "ENVIRONMENT", "TMPDIR"],
            has_hooks: false,
            signals_children_first: true,
        }
    }

    fn check_extra_arguments(&self, words: &[String]) -> Result<()> {
        sbatch::check_extra_arguments(words)
    }

    fn check_resource(&self, resource: &str) -> Result<()> {
        sbatch::check_constraint(resource)
    }

    fn submit(&self, timeout: Duration, request: &Request) -> Result<SubmitAnswer> {
        sbatch::submit(timeout, request)
    }

    fn list(&self, timeout: Duration, user: Option<&str>) -> Result<Vec<ListedJob>> {
        squeue::list(timeout, user)
    }

    fn named(&self, timeout: Duration, name: &JobName) -> Result<Vec<ListedJob>> {
        squeue::named(timeout, name)
    }

    fn look_up(&self, timeout: Duration, id: JobId) -> Result<Option<ListedJob>> {
        squeue::look_up(timeout, id)
    }

    fn pending_reasons(&self, timeout: Duration, ids: &[JobId]) -> BTreeMap<JobId, String> {
        squeue::pending_reasons(timeout, ids)
    }

    fn kill(&self, timeout: Duration, ids: &[JobId], force: Force) -> Result<BTreeMap<JobId, KillAnswer>> {
        scancel::kill(timeout, ids, force)
    }

    fn ending(&self, timeout: Duration, id: JobId, report: &str) -> Ending {
        ending::read(squeue::row_of(timeout, id).ok().flatten().as_ref(), report)
    }

    fn shell_output<'a>(&self, report: &'a str) -> &'a str {
        report
    }

    fn hook_call(&self) -> Option<HookCall> {
        None
    }
}
