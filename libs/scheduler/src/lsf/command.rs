//! Running LSF's commands.

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use common::{Error, Result};
use sys::child::Spec;

/// The variables that we remove or set for LSF's commands. The first two hide or move the job's id.
pub const OVERRIDDEN_VARIABLES: [&str; 3] = ["BSUB_QUIET", "BSUB_STDERR", "LSB_NTRIES"];

/// What a command printed.
pub struct CommandOutput {
    pub stdout: String,
    pub stderr: String,
    pub succeeded: bool,
}

impl CommandOutput {
    /// The lines of both streams, since sites move messages from one to the other.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.stdout.lines().chain(self.stderr.lines()).map(str::trim).filter(|line| !line.is_empty())
    }

    /// The last few lines, for a message.
    pub fn words(&self) -> String {
        let mut lines: Vec<String> = self.lines().map(|line| line.chars().take(500).collect()).collect();
        lines.dedup();
        if lines.is_empty() {
            "it printed nothing".to_owned()
        } else {
            lines[lines.len().saturating_sub(30)..].join("\n")
        }
    }

    #[cfg(test)]
    pub fn new(stdout: &str, stderr: &str, status: i32) -> Self {
        Self { stdout: stdout.to_owned(), stderr: stderr.to_owned(), succeeded: status == 0 }
    }
}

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
    // A job is no part of its submitter's process tree, even on the same machine.
    match spec.env_remove(sys::process::MARKS).leave_daemons().capture(timeout) {
        Ok(output) => Ok(CommandOutput {
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
            succeeded: output.status.success(),
        }),
        Err(why) if why.kind() == io::ErrorKind::TimedOut => {
            Ok(CommandOutput { stdout: String::new(), stderr: format!("timed out: {why}"), succeeded: false })
        }
        Err(why) => Err(Error::unavailable(format!("cannot run {program}: {why}"))
            .hint("put LSF's commands on PATH, such as with `. $LSF_ENVDIR/profile.lsf`")),
    }
}
