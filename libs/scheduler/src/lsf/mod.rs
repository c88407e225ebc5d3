//! bsub, bjobs, bkill and bhist, with the flags that both IBM LSF 10 and volclava accept, and their parsers.
//!
//! A status says little: 255 stands for lasting faults, passing ones, and answers that are partly good. So the words
//! decide, and words that we do not know decide nothing.

mod bhist;
mod bjobs;
mod bkill;
mod bsub;
mod command;
mod memory;

use std::collections::BTreeMap;
use std::time::Duration;

use common::{Result, settings};

use crate::interface::{Description, HookCall, Scheduler};
use crate::job::{Ending, JobId, JobName, ListedJob};
use crate::request::{Force, KillAnswer, Request, SubmitAnswer};

/// The status with which a pre-exec command ends its job, unless `LSB_EXIT_PRE_ABORT` names another.
const DEFAULT_ABORT_CODE: u8 = 99;

pub struct Lsf;

impl Scheduler for Lsf {
    fn description(&self) -> &'static Description {
        &Description {
            key: "lsf",
            title: "LSF",
            submit_program: "bsub",
            other_programs: &["bjobs", "bkill", "bhist"],
            remove_command: "bkill -r",
            job_id_variable: "LSB_JOBID",
            cluster_variable: "LSF_ENVDIR",
            timeout_variable: "SHARDYARD_LSF_TIMEOUT",
            overridden_variables: &command::OVERRIDDEN_VARIABLES,
            has_hooks: true,
            signals_children_first: false,
        }
    }

    fn check_extra_arguments(&self, words: &[String]) -> Result<()> {
        bsub::check_extra_arguments(words)
    }

    fn submit(&self, timeout: Duration, request: &Request) -> Result<SubmitAnswer> {
        bsub::submit(timeout, request)
    }

    fn list(&self, timeout: Duration, user: Option<&str>) -> Result<Vec<ListedJob>> {
        bjobs::list(timeout, user)
    }

    fn named(&self, timeout: Duration, name: &JobName) -> Result<Vec<ListedJob>> {
        bjobs::named(timeout, name)
    }

    fn look_up(&self, timeout: Duration, id: JobId) -> Result<Option<ListedJob>> {
        bjobs::look_up(timeout, id)
    }

    fn pending_reasons(&self, timeout: Duration, ids: &[JobId]) -> BTreeMap<JobId, String> {
        bjobs::pending_reasons(timeout, ids)
    }

    fn kill(&self, timeout: Duration, ids: &[JobId], force: Force) -> Result<BTreeMap<JobId, KillAnswer>> {
        bkill::kill(timeout, ids, force)
    }

    fn ending(&self, timeout: Duration, id: JobId, _report: &str) -> Ending {
        bhist::ending(timeout, id)
    }

    fn shell_output<'a>(&self, report: &'a str) -> &'a str {
        report.rsplit_once("The output (if any) follows:").map_or(report, |(_, output)| output)
    }

    fn hook_call(&self) -> Option<HookCall> {
        Some(HookCall {
            job_name: settings::var("LSB_JOBNAME")?,
            abort_code: settings::var("LSB_EXIT_PRE_ABORT")
                .and_then(|code| code.parse().ok())
                .unwrap_or(DEFAULT_ABORT_CODE),
            is_requeued: std::env::var_os("LSB_JOBPEND").is_some(),
        })
    }
}
