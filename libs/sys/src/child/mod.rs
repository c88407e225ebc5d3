//! The one way to run a command.
//!
//! A [`guardian`] stands between us and each command. Whatever happens to us, even `kill -9`, the command's whole tree
//! is stopped; so is whatever it leaves running when it exits. Any number may run at once, from any threads.
//!
//! ```ignore
//! sys::signal::catch();
//! let mut child = Spec::new("make").args(["-j", "8"]).spawn().map_err(|why| Error::spawn("make", why))?;
//! let status = loop {
//!     match child.wait_for(Duration::from_secs(1)) {
//!         Some(status) => break status,
//!         None if is_cancelled() || sys::signal::received().is_some() => break child.stop(),
//!         None => {}
//!     }
//! };
//! ```

mod deadline;
mod guardian;
mod peak;
mod running;

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Output, Stdio};
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::process::{Identity, MARKS};
use crate::{clock, signal};
pub use deadline::Deadline;
pub(crate) use guardian::close_all_but;
pub use peak::PeakMeter;
pub use running::Child;

/// From TERM to KILL, unless [`Spec::grace`] says otherwise. CI systems give an aborted step little more.
pub const GRACE: Duration = Duration::from_secs(5);

/// Of both streams together.
const MOST_OUTPUT: u64 = 1 << 30;

/// A command to run. It inherits our environment, directory, standard streams and process group.
#[must_use]
pub struct Spec {
    command: Command,
    grace: Duration,
    leave_daemons: bool,
    despite_signals: bool,
    marks: Vec<String>,
    deadlines: Vec<Deadline>,
}

impl Spec {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let (command, marks, deadlines) = (Command::new(program), Vec::new(), Vec::new());
        Self { command, grace: GRACE, leave_daemons: false, despite_signals: false, marks, deadlines }
    }

    /// A program and its arguments; `None` if there are no words.
    pub fn of_words(words: &[impl AsRef<OsStr>]) -> Option<Self> {
        words.split_first().map(|(program, args)| Self::new(program).args(args))
    }

    /// Shell text of our own, for `/bin/sh -c`. Further arguments become `$0`, `$1` and so on.
    pub fn shell(text: impl AsRef<OsStr>) -> Self {
        Self::new("/bin/sh").arg("-c").arg(text)
    }

    /// The same command as the last words of another. Call it before its streams are set.
    pub fn behind(self, program: impl AsRef<OsStr>, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let (inner, mut command) = (&self.command, Command::new(program));
        command.args(args).arg(inner.get_program()).args(inner.get_args());
        for (name, value) in inner.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        inner.get_current_dir().map(|dir| command.current_dir(dir));
        Self { command, ..self }
    }

    pub fn program(&self) -> &OsStr {
        self.command.get_program()
    }

    fn with(mut self, change: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        change(&mut self.command);
        self
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.with(|command| command.arg(arg))
    }

    pub fn args(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.with(|command| command.args(args))
    }

    pub fn env(self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.with(|command| command.env(name, value))
    }

    pub fn envs(self, variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>) -> Self {
        self.with(|command| command.envs(variables))
    }

    pub fn env_remove(self, name: impl AsRef<OsStr>) -> Self {
        self.with(|command| command.env_remove(name))
    }

    pub fn dir(self, dir: impl AsRef<Path>) -> Self {
        self.with(|command| command.current_dir(dir))
    }

    pub fn stdin(self, from: impl Into<Stdio>) -> Self {
        self.with(|command| command.stdin(from))
    }

    pub fn stdout(self, to: impl Into<Stdio>) -> Self {
        self.with(|command| command.stdout(to))
    }

    pub fn stderr(self, to: impl Into<Stdio>) -> Self {
        self.with(|command| command.stderr(to))
    }

    /// The time from TERM to KILL. If we are killed, the tree gets at most 0.3 s.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// If the command exits by itself, what it leaves running lives on: Bazel's server, podman's helpers.
    pub fn leave_daemons(self) -> Self {
        Self { leave_daemons: true, ..self }
    }

    /// Our own signals do not stop the command. Without this, one that clears up after a signal would be stopped at once.
    pub fn despite_signals(self) -> Self {
        Self { despite_signals: true, ..self }
    }

    /// Adds a mark, with no comma in it, by which [`Identity::marked`] finds this command's tree.
    pub fn mark(mut self, mark: impl Into<String>) -> Self {
        self.marks.push(mark.into());
        self
    }

    /// Stops the tree when `deadline` passes; see [`Child::is_lost`]. Locks and leases call this for you.
    pub fn deadline(mut self, deadline: Deadline) -> Self {
        self.deadlines.push(deadline);
        self
    }

    /// Starts the command. The error is that of `exec`: `NotFound` if there is no such program.
    pub fn spawn(self) -> io::Result<Child> {
        let Self { mut command, grace, leave_daemons, despite_signals, mut marks, deadlines } = self;
        if !leave_daemons {
            marks.insert(0, Identity::current().mark());
        }
        if !marks.is_empty() {
            let outer = std::env::var_os(MARKS).filter(|outer| !outer.is_empty());
            let marks: Vec<OsString> = outer.into_iter().chain(marks.into_iter().map(OsString::from)).collect();
            command.env(MARKS, marks.join(OsStr::new(",")));
        }
        let (ours, socket) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        socket.set_nonblocking(true)?;
        let orders = guardian::Orders { wrapper: std::process::id(), socket, grace, leave_daemons, deadlines };
        // SAFETY: `split` takes no lock that another of our threads could hold at the fork; see its module.
        unsafe { command.pre_exec(move || guardian::split(&orders)) };
        signal::keep_statuses();
        Child::start(command, ours, !despite_signals, !leave_daemons)
    }

    /// Runs a short command with no input, and gives what it printed. After `limit` it is killed, and the error is
    /// `TimedOut`. Our signals do not stop it, so it may clear up after one.
    pub fn capture(self, limit: Duration) -> io::Result<Output> {
        self.stdin(Stdio::null()).capture_with_stdin(limit)
    }

    /// As [`Spec::capture`], for a command whose [`Spec::stdin`] has been set.
    pub fn capture_with_stdin(self, limit: Duration) -> io::Result<Output> {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let status = self.copy_output(limit, |stream, bytes| {
            if stream == Stream::Out { &mut stdout } else { &mut stderr }.extend_from_slice(bytes);
        });
        match status {
            Ok(status) => Ok(Output { status, stdout, stderr }),
            Err(why) if why.kind() == io::ErrorKind::TimedOut => {
                Err(io::Error::new(why.kind(), Unanswered { limit, stderr }))
            }
            Err(why) => Err(why),
        }
    }

    /// As [`Spec::capture_with_stdin`], but `take` gets the output as it comes. After [`MOST_OUTPUT`] the command is
    /// killed, and the error is `FileTooLarge`.
    pub fn copy_output(self, limit: Duration, take: impl FnMut(Stream, &[u8])) -> io::Result<ExitStatus> {
        self.despite_signals().take_output(limit, MOST_OUTPUT, take)
    }

    /// Runs a command of any length, whose output goes to `take` as it comes.
    pub fn pass_output(self, take: impl FnMut(Stream, &[u8])) -> io::Result<ExitStatus> {
        self.take_output(Duration::MAX, u64::MAX, take)
    }

    fn take_output(self, limit: Duration, most: u64, mut take: impl FnMut(Stream, &[u8])) -> io::Result<ExitStatus> {
        let end = clock::monotonic().saturating_add(limit);
        let ((out, to_out), (err, to_err)) = (io::pipe()?, io::pipe()?);
        let (mut open, mut bytes, mut total) = (vec![(Stream::Out, out), (Stream::Err, err)], Vec::new(), 0);
        for (_, pipe) in &open {
            fcntl(pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        }
        let mut child = self.stdout(to_out).stderr(to_err).spawn()?;
        loop {
            // A daemon may keep the pipes open, so the command's end counts, not theirs.
            let status = child.wait_for(Duration::ZERO);
            open.retain(|(stream, pipe)| {
                bytes.clear();
                // All that a pipe can hold, but not an endless flow.
                let read = pipe.take(1 << 20).read_to_end(&mut bytes);
                total += bytes.len() as u64;
                take(*stream, &bytes);
                !matches!(read, Ok(0))
            });
            let refusal = match (status, end.checked_sub(clock::monotonic())) {
                _ if total > most => {
                    io::Error::new(io::ErrorKind::FileTooLarge, "it printed more than the limit of 1G")
                }
                (Some(status), _) => return Ok(status),
                (None, None) => io::Error::new(io::ErrorKind::TimedOut, Unanswered { limit, stderr: Vec::new() }),
                (None, Some(left)) => {
                    let pipes = open.iter().map(|(_, pipe)| pipe.as_fd());
                    signal::poll(&pipes.chain([child.socket()]).collect::<Vec<BorrowedFd>>(), left);
                    continue;
                }
            };
            child.kill();
            return Err(refusal);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

/// What the `TimedOut` of [`Spec::capture`] holds.
#[derive(Debug)]
pub struct Unanswered {
    limit: Duration,
    /// What the command had printed there by then.
    pub stderr: Vec<u8>,
}

impl std::fmt::Display for Unanswered {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "no answer within {:?}", self.limit)
    }
}

impl std::error::Error for Unanswered {}

#[cfg(test)]
mod tests;
