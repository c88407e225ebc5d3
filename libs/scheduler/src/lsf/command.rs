//! Running LSF's commands.

use std::ffi::OsString;
use std::time::Duration;

use common::Result;
use sys::child::Spec;

pub use crate::command::CommandOutput;

/// The variables that we remove or set for LSF's commands. The first two hide or move the job's id.
pub const OVERRIDDEN_VARIABLES: [&str; 3] = ["BSUB_QUIET", "BSUB_STDERR", "LSB_NTRIES"];

/// An error means that the command could not be started.
pub fn call(timeout: Duration, program: &str, args: &[impl AsRef<str>]) -> Result<CommandOutput> {
    call_with(timeout, program, args, &[])
}

pub fn call_with(
    timeout: Duration,
    program: &str,
    args: &[impl AsRef<str>],
    more: &[(String, OsString)],
) -> Result<CommandOutput> {
    let args: Vec<&str> = args.iter().map(AsRef::as_ref).collect();
    log::debug!("{program} {}", args.join(" "));
    let [quiet, stderr, tries] = OVERRIDDEN_VARIABLES;
    // Without a number of tries, a client waits for an absent daemon for ever. With more than one, bsub sleeps for a
    // minute when too many jobs are pending.
    let most_tries = if program == "bsub" { "1" } else { "2" };
    let spec = Spec::new(program).args(args).envs(more.iter().cloned());
    let spec = spec.env_remove(quiet).env_remove(stderr).env(tries, most_tries);
    crate::command::run(spec, timeout, "put LSF's commands on PATH, such as with `. $LSF_ENVDIR/profile.lsf`")
}
