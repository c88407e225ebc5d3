//! The wrapper's side of a running command.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{self, ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};
use std::time::Duration;

use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

use super::guardian::Report;
use crate::process::descendants::{self, Descendant};
use crate::process::send;
use crate::{clock, signal};

/// Read-locked while a new guardian is not yet in [`guardians`], and could be taken for an orphan.
static STARTING: RwLock<()> = RwLock::new(());

/// The pids of our guardians that have not been reaped.
fn guardians() -> MutexGuard<'static, Vec<u32>> {
    static GUARDIANS: Mutex<Vec<u32>> = Mutex::new(Vec::new());
    GUARDIANS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// While one of these lives, orphans come to us. At other times a daemon that a command leaves is none of ours to reap.
struct Adopting;

static ADOPTING: Mutex<usize> = Mutex::new(0);

impl Adopting {
    fn count(change: isize) {
        let mut count = ADOPTING.lock().unwrap_or_else(PoisonError::into_inner);
        *count = count.saturating_add_signed(change);
        let _ = nix::sys::prctl::set_child_subreaper(*count > 0);
    }

    fn new() -> Self {
        Self::count(1);
        Self
    }
}

impl Drop for Adopting {
    fn drop(&mut self) {
        Self::count(-1);
    }
}

/// A running command. It has ended only once its whole tree has. Dropping it stops the tree.
#[must_use = "the command is stopped when this is dropped"]
pub struct Child {
    /// Each is there if it was set to `Stdio::piped()`.
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    guardian: process::Child,
    socket: UnixStream,
    forwards: bool,
    /// A signal came too early for the terminal to have given it to the command.
    missed: Option<i32>,
    report: Option<Report>,
    adopting: Option<Adopting>,
}

impl Child {
    pub(super) fn start(mut command: Command, socket: UnixStream, forwards: bool, adopts: bool) -> io::Result<Self> {
        let adopting = adopts.then(Adopting::new);
        let mut guardian = {
            let _starting = STARTING.read().unwrap_or_else(PoisonError::into_inner);
            command.spawn().inspect(|guardian| guardians().push(guardian.id()))?
        };
        let (stdin, stdout, stderr) = (guardian.stdin.take(), guardian.stdout.take(), guardian.stderr.take());
        Ok(Self {
            stdin,
            stdout,
            stderr,
            guardian,
            socket,
            forwards,
            missed: signal::received(),
            report: None,
            adopting,
        })
    }

    pub(super) fn socket(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    pub(super) fn guardian_pid(&self) -> u32 {
        self.guardian.id()
    }

    /// As [`Report::largest_kilobytes`], once the command has ended.
    pub(super) fn largest_bytes(&self) -> u64 {
        self.report.map_or(0, |report| u64::from(report.largest_kilobytes) << 10)
    }

    /// Closes the command's piped input, and waits as [`Child::wait_for`] does, without limit.
    pub fn wait(&mut self) -> ExitStatus {
        self.stdin = None;
        loop {
            if let Some(status) = self.wait_for(Duration::MAX) {
                return status;
            }
        }
    }

    /// The command's status, as soon as its tree is gone; `None` if it still runs after `limit`.
    ///
    /// A signal that [`signal::catch`] has caught, now or earlier, goes to the tree, and KILL follows after the grace.
    /// Ctrl-C is the exception: the command has had it from the terminal, and may go on, as an interpreter does.
    pub fn wait_for(&mut self, limit: Duration) -> Option<ExitStatus> {
        let end = clock::monotonic().saturating_add(limit);
        while self.report.is_none() {
            if let Some(signal) = self.missed.or_else(signal::sent).filter(|_| self.forwards) {
                self.ask_to_stop(signal);
            }
            signal::poll(&[self.socket.as_fd()], end.saturating_sub(clock::monotonic()));
            self.report = self.receive();
            if clock::monotonic() >= end {
                break;
            }
        }
        self.report.map(|report| ExitStatus::from_raw(report.status))
    }

    /// Sends `signal` to the tree, and KILL after the grace, without waiting: for stopping several commands at once.
    pub fn ask_to_stop(&mut self, signal: i32) {
        self.forwards = false;
        if self.report.is_none() {
            let _ = self.socket.write(&[signal as u8]);
        }
    }

    /// Sends TERM to the tree, and KILL after the grace, and waits. A process that is stuck in the kernel is not waited
    /// for, unless a lock is kept for it.
    pub fn stop(&mut self) -> ExitStatus {
        self.ask_to_stop(signal::TERM);
        self.wait()
    }

    /// As [`Child::stop`], with no grace.
    pub fn kill(&mut self) -> ExitStatus {
        self.ask_to_stop(signal::KILL);
        self.wait()
    }

    /// Whether the command has ended because its deadline passed or its guardian was killed. Its status then says
    /// nothing, even if it is 0, and a lock's holder exits 81.
    pub fn is_lost(&self) -> bool {
        self.report.is_some_and(|report| report.lost)
    }

    fn receive(&mut self) -> Option<Report> {
        let mut bytes = [0; Report::BYTES];
        let report = match self.socket.read(&mut bytes) {
            Err(why) if matches!(why.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => return None,
            Ok(Report::BYTES) => Report::decode(bytes),
            _ => {
                self.kill_orphans();
                Report { status: signal::KILL, lost: true, lingers: false, largest_kilobytes: 0 }
            }
        };
        if !report.lingers {
            self.reap_guardian();
        }
        self.adopting = None;
        Some(report)
    }

    fn reap_guardian(&mut self) {
        let _ = self.guardian.wait();
        guardians().retain(|&pid| pid != self.guardian.id());
    }

    /// The guardian was killed, so its tree comes to us. Children that are seen to be older are daemons that other
    /// commands left.
    fn kill_orphans(&mut self) {
        let start = |process: &Descendant| process.stat.as_ref().map(|stat| stat.start);
        let since = descendants::find(|_| false).iter().find(|child| child.pid == self.guardian.id()).and_then(start);
        self.reap_guardian();
        let give_up = clock::monotonic() + Duration::from_secs(5);
        let is_orphan = |process: &Descendant| {
            (start(process).is_none() || start(process) >= since) && !guardians().contains(&process.pid)
        };
        while clock::monotonic() < give_up {
            let _none_starting = STARTING.write().unwrap_or_else(PoisonError::into_inner);
            let orphans: Vec<Descendant> = descendants::find(is_orphan).into_iter().filter(is_orphan).collect();
            if orphans.is_empty() {
                return;
            }
            for orphan in orphans {
                let _ = send(orphan.pid, signal::KILL);
                let _ = waitpid(Pid::from_raw(orphan.pid as i32), Some(WaitPidFlag::WNOHANG));
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.stop();
    }
}
