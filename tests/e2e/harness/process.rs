//! A command that a test started, and what it left.

use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};

use common::Exit;
use tempfile::NamedTempFile;

use super::wait_until;

/// Sends a signal, named as for `kill`, to a process that the test started, or to its group if `pid` is negative.
pub fn send_signal(signal: &str, pid: i64) {
    let text = format!("kill -s {signal} -- {pid}");
    Command::new("sh").args(["-c", &text]).stderr(Stdio::null()).status().unwrap();
}

/// Whether a process runs; a zombie does not.
pub fn is_alive(pid: u32) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, fields)| !fields.starts_with(['Z', 'X']))
}

/// A command in a process group of its own. The group is killed if the test ends first.
pub struct Running {
    child: Child,
    command: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file.path()).unwrap()).into_owned()
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(Stdio::null()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let shown = format!("{:?} {:?}", command.get_program(), command.get_args().collect::<Vec<_>>());
        let child = command.process_group(0).spawn().unwrap_or_else(|why| panic!("cannot start {shown}: {why}"));
        Self { child, command: shown, stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: &str) {
        send_signal(signal, self.pid().into());
    }

    pub fn signal_group(&self, signal: &str) {
        send_signal(signal, -i64::from(self.pid()));
    }

    /// `kill -9` at this very instant, with no shell to start first.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn wait_for_stderr(&self, text: &str) {
        wait_until(&format!("{} says {text:?}", self.command), || text_of(&self.stderr).contains(text));
    }

    #[track_caller]
    pub fn wait(mut self) -> Ran {
        wait_until(&format!("{} ends", self.command), || self.has_ended());
        let status = self.child.wait().unwrap();
        Ran { command: self.command.clone(), status, stdout: text_of(&self.stdout), stderr: text_of(&self.stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.has_ended() {
            if std::thread::panicking() {
                eprintln!("still running: {}\n{}{}", self.command, text_of(&self.stdout), text_of(&self.stderr));
            }
            self.signal_group("KILL");
            let _ = self.child.wait();
        }
    }
}

pub struct Ran {
    command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    fn check(self, holds: bool, claim: &str) -> Self {
        let Self { command, status, stdout, stderr } = &self;
        assert!(holds, "expected {claim}\ncommand: {command}\n{status}\nstdout:\n{stdout}\nstderr:\n{stderr}");
        self
    }

    /// The status as a shell shows it.
    pub fn code(&self) -> i32 {
        self.status.code().or(self.status.signal().map(|signal| 128 + signal)).unwrap()
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.fails_with(Exit::Done)
    }

    #[track_caller]
    pub fn fails_with(self, exit: Exit) -> Self {
        let holds = self.code() == i32::from(exit.code()) && !self.stderr.contains("panicked at");
        self.check(holds, &format!("the status {} and no panic", exit.code()))
    }

    #[track_caller]
    pub fn stdout_is(self, text: &str) -> Self {
        let holds = self.stdout == text;
        self.check(holds, &format!("stdout to be {text:?}"))
    }

    #[track_caller]
    pub fn stdout_has(self, text: &str) -> Self {
        let holds = self.stdout.contains(text);
        self.check(holds, &format!("{text:?} on stdout"))
    }

    #[track_caller]
    pub fn stderr_has(self, text: &str) -> Self {
        let holds = self.stderr.contains(text);
        self.check(holds, &format!("{text:?} on stderr"))
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        let holds = !self.stdout.contains(text) && !self.stderr.contains(text);
        self.check(holds, &format!("no {text:?} in the output"))
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        let value = serde_json::from_str(&self.stdout).ok();
        self.check(value.is_some(), "JSON on stdout");
        value.unwrap()
    }
}
