//! Running Slurm's commands.

use std::ffi::{OsStr, OsString};
use std::time::Duration;

use common::Result;
use sys::child::Spec;

use super::job_variables::describes_a_job;
use crate::command::{self, CommandOutput};

const REMEDY: &str = "put Slurm's commands on PATH";

/// Runs squeue or scancel without the variables that would narrow its choice of jobs, or change its answer.
pub fn call(timeout: Duration, program: &str, args: &[String]) -> Result<CommandOutput> {
    let spec = without(spec(program, args), |name| name.starts_with("SQUEUE_") || name.starts_with("SCANCEL_"));
    command::run(spec.env_remove("SLURM_CLUSTERS"), timeout, REMEDY)
}

/// The site's and the user's `SBATCH_` variables count, but for the two that no flag of ours can undo.
pub fn sbatch(timeout: Duration, args: &[String], more: &[(impl AsRef<OsStr>, OsString)]) -> Result<CommandOutput> {
    let spec = without(spec("sbatch", args), describes_a_job).envs(more.iter().map(|(name, value)| (name, value)));
    command::run(spec.env_remove("SBATCH_WAIT").env_remove("SBATCH_ERROR"), timeout, REMEDY)
}

fn without(spec: Spec, is_unwanted: impl Fn(&str) -> bool) -> Spec {
    let names = std::env::vars_os().map(|(name, _)| name);
    names.filter(|name| name.to_str().is_some_and(&is_unwanted)).fold(spec, Spec::env_remove)
}

fn spec(program: &str, args: &[String]) -> Spec {
    log::debug!("{program} {}", args.join(" "));
    Spec::new(program).args(args)
}

pub fn comma_separated(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}
