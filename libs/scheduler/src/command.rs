//! Running one of a scheduler's commands.

use std::io;
use std::time::Duration;

use common::{Error, Result};
use sys::child::{Spec, Unanswered};

/// What a command printed.
#[derive(Default)]
pub struct CommandOutput {
    pub stdout: String,
    pub stderr: String,
    pub succeeded: bool,
    /// The stderr of a command that ran out of time. It is no answer, so the other fields lack it.
    pub before_timeout: String,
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
        Self { stdout: stdout.to_owned(), stderr: stderr.to_owned(), succeeded: status == 0, ..Self::default() }
    }
}

/// An error means that the command could not be started, and has `remedy` as its hint.
pub fn run(spec: Spec, timeout: Duration, remedy: &str) -> Result<CommandOutput> {
    let program = spec.program().to_string_lossy().into_owned();
    // A job is no part of its submitter's process tree, even on the same machine.
    match spec.env_remove(sys::process::MARKS).leave_daemons().capture(timeout) {
        Ok(output) => Ok(CommandOutput {
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
            succeeded: output.status.success(),
            before_timeout: String::new(),
        }),
        Err(why) if why.kind() == io::ErrorKind::TimedOut => {
            let unanswered = why.get_ref().and_then(|inner| inner.downcast_ref::<Unanswered>());
            let before_timeout =
                unanswered.map(|it| String::from_utf8_lossy(&it.stderr).into_owned()).unwrap_or_default();
            Ok(CommandOutput { stderr: format!("timed out: {why}"), before_timeout, ..CommandOutput::default() })
        }
        Err(why) => Err(Error::unavailable(format!("cannot run {program}: {why}")).hint(remedy)),
    }
}
