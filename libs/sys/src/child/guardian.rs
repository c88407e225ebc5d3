//! The process between a wrapper and its command, which outlives the wrapper in order to stop the command's tree.
//!
//! 1. The wrapper forks the guardian, with a socket between them. The guardian becomes a subreaper and forks the
//!    command, which so stays in the caller's process group and session: a terminal treats it as it would without us.
//! 2. The guardian leaves that session and the working directory, and closes every file. From here on it touches only
//!    /proc, so a hung mount cannot hang it, and a signal to the caller's group misses it. Then the command may start.
//! 3. It waits for the command's end, a request, the wrapper's death or a deadline; then signals the tree, and after
//!    the grace kills it, again and again as orphans arrive. ECHILD proves that the tree is gone.
//!
//! It is a fork that never executes anything, which halves its cost. The wrapper has threads, so this code must take no
//! lock that one of them could have held: no logging, environment or standard stream. glibc and musl keep `malloc` usable.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::prctl;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{self, ForkResult};

use super::Deadline;
use crate::process::descendants::{self, Descendant};
use crate::process::send;
use crate::process::table::{self, Stat};
use crate::{clock, signal};

/// The grace once the wrapper is dead: time for `docker run` to pass TERM on, while the next holder waits.
const ORPHAN_GRACE: Duration = Duration::from_millis(300);
/// How long killed processes may take to go before they count as stuck in the kernel.
const PATIENCE: Duration = Duration::from_secs(1);
/// The longest sleep. A deadline may be brought forward, and a sleep does not count time in suspension.
const TICK: Duration = Duration::from_millis(250);
/// A command that lives this long is worth [`settle`].
const SETTLE_AFTER: Duration = Duration::from_millis(20);

/// The guardian's one message. The wrapper's messages are single bytes, each a signal with which to stop the tree.
#[derive(Clone, Copy)]
pub(super) struct Report {
    /// As `waitpid` gives it.
    pub status: i32,
    /// A deadline stopped the tree.
    pub lost: bool,
    /// Something is stuck, and the guardian stays until it is gone.
    pub lingers: bool,
    /// The most that any one process of the tree was resident with. A fork starts with its parent's figure.
    pub largest_kilobytes: u32,
}

impl Report {
    pub const BYTES: usize = 10;

    fn encode(self) -> [u8; Self::BYTES] {
        let ([a, b, c, d], [e, f, g, h]) = (self.status.to_ne_bytes(), self.largest_kilobytes.to_ne_bytes());
        [a, b, c, d, e, f, g, h, self.lost.into(), self.lingers.into()]
    }

    pub fn decode([a, b, c, d, e, f, g, h, lost, lingers]: [u8; Self::BYTES]) -> Self {
        let (status, largest_kilobytes) = (i32::from_ne_bytes([a, b, c, d]), u32::from_ne_bytes([e, f, g, h]));
        Self { status, lost: lost != 0, lingers: lingers != 0, largest_kilobytes }
    }
}

pub(super) struct Orders {
    pub wrapper: u32,
    pub socket: UnixStream,
    pub grace: Duration,
    pub leave_daemons: bool,
    pub deadlines: Vec<Deadline>,
}

fn exit(code: i32) -> ! {
    // SAFETY: `_exit` runs nothing of the wrapper's, whose buffers and guards we hold copies of.
    unsafe { libc::_exit(code) }
}

/// Runs in the wrapper's fork, which becomes the guardian. It returns in the process that is to execute the command.
pub(super) fn split(orders: &Orders) -> io::Result<()> {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    // Emulators lack this call. Orphans are then out of reach, as they would be without us.
    let _ = prctl::set_child_subreaper(true);
    prctl::set_name(&CString::new(table::guardian_name(orders.wrapper))?)?;
    let exits = SignalFd::with_flags(&Signal::SIGCHLD.into(), SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
    let (mut wait, mut go) = io::pipe()?;
    // SAFETY: this process has one thread.
    let ForkResult::Parent { child } = unsafe { unistd::fork() }? else {
        drop(go);
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        if wait.read_exact(&mut [0]).is_err() {
            exit(126);
        }
        signal::release();
        return Ok(mask.thread_set_mask()?);
    };
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        drop(wait);
        let _ = unistd::setsid();
        let _ = unistd::chdir("/");
        close_all_but(&mut [orders.socket.as_raw_fd(), exits.as_raw_fd(), go.as_raw_fd()]);
        let entered: Vec<&Deadline> = orders.deadlines.iter().filter(|deadline| deadline.enter()).collect();
        let mut watch = Watch::new(orders, child.as_raw() as u32);
        watch.look();
        if watch.kill_at.is_none() && entered.len() == orders.deadlines.len() {
            let _ = go.write_all(&[0]);
        }
        drop(go);
        watch.until_gone(&exits);
        entered.iter().for_each(|deadline| deadline.leave());
        watch.report(false);
        if watch.orphaned {
            entered.iter().for_each(|deadline| deadline.release_if_idle());
        }
    }));
    exit(0)
}

/// Only for a fork that never returns to the code that owns the descriptors.
pub(crate) fn close_all_but(keep: &mut [RawFd]) {
    keep.sort_unstable();
    let firsts = [0].into_iter().chain(keep.iter().map(|fd| fd + 1));
    let mut gaps = firsts.zip(keep.iter().map(|fd| fd - 1).chain([RawFd::MAX]));
    let close = |(first, last): (RawFd, RawFd)| {
        // SAFETY: the owners of these descriptors never run again in this process.
        first > last || unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) } == 0
    };
    if !gaps.all(close) {
        // Kernels before 5.9.
        let open: Vec<RawFd> = match fs::read_dir("/proc/self/fd") {
            Ok(listed) => listed.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect(),
            Err(_) => (0..4096).collect(),
        };
        for fd in open.into_iter().filter(|fd| !keep.contains(fd)) {
            // SAFETY: as above.
            unsafe { libc::close(fd) };
        }
    }
}

/// Prepares for a long watch, as far as the system allows.
fn settle(orders: &Orders) {
    // With the wrapper's command line, we would die with it of one `pkill -9 -f`.
    if let (Some(own), Ok(memory)) = (Stat::own(), File::options().write(true).open("/proc/self/mem")) {
        let mut title = table::guardian_name(orders.wrapper).into_bytes();
        title.resize(own.arguments.end.saturating_sub(own.arguments.start + 1) as usize, 0);
        let _ = memory.write_all_at(&title, own.arguments.start);
    }
    // The program may lie on the very mount that hangs, so its code must not be paged out.
    if !orders.deadlines.is_empty() {
        unsafe extern "C" {
            static __executable_start: u8;
            static etext: u8;
        }
        let (start, end) = (&raw const __executable_start, &raw const etext);
        // SAFETY: the linker puts these symbols around our code, and `mlock` changes no memory.
        unsafe { libc::mlock(start.cast(), end.addr().saturating_sub(start.addr())) };
    }
}

struct Watch<'a> {
    orders: &'a Orders,
    command: u32,
    /// The command's, once it is reaped.
    status: Option<i32>,
    /// Set once the tree is being stopped.
    kill_at: Option<Duration>,
    /// The last signal that the tree got.
    asked: i32,
    lost: bool,
    orphaned: bool,
    reported: bool,
}

impl<'a> Watch<'a> {
    fn new(orders: &'a Orders, command: u32) -> Self {
        Self { orders, command, status: None, kill_at: None, asked: 0, lost: false, orphaned: false, reported: false }
    }

    fn until_gone(&mut self, exits: &SignalFd) {
        let mut settle_at = Some(clock::monotonic() + SETTLE_AFTER);
        loop {
            let now = clock::monotonic();
            let deadlines = self.orders.deadlines.iter().map(Deadline::term_at).filter(|_| !self.lost);
            let next = deadlines.chain(self.kill_at).chain(settle_at).fold(now + TICK, Duration::min);
            let overdue = self.kill_at.map_or(Duration::ZERO, |kill_at| now.saturating_sub(kill_at));
            let sleep = next.saturating_sub(now).max((overdue / 4).min(TICK));
            let fds = [exits.as_fd(), self.orders.socket.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            let _ = ppoll(&mut fds.to_vec()[..if self.orphaned { 1 } else { 2 }], Some(sleep.into()), None);
            let _ = exits.read_signal();

            // Deadlines come before the command's end: after a freeze, nobody knows which was first.
            self.look();
            if !self.reap() {
                return;
            }
            if self.status.is_some() {
                if self.orders.leave_daemons && self.kill_at.is_none() {
                    return;
                }
                self.stop(signal::TERM, clock::monotonic() + self.orders.grace);
            }
            if self.kill_at.is_some_and(|kill_at| clock::monotonic() >= kill_at) && !self.kill() {
                return;
            }
            if settle_at.take_if(|at| clock::monotonic() >= *at).is_some() {
                settle(self.orders);
            }
        }
    }

    /// Looks for a reason to stop the tree.
    fn look(&mut self) {
        let now = clock::monotonic();
        let mut request = [0];
        let read = (&self.orders.socket).read(&mut request);
        if let Ok(1) = read {
            self.stop(request[0].into(), now + self.orders.grace);
        }
        if matches!(read, Ok(0)) || unistd::getppid().as_raw() as u32 != self.orders.wrapper {
            self.orphaned = true;
            self.stop(signal::TERM, now + self.orders.grace.min(ORPHAN_GRACE));
        }
        for deadline in self.orders.deadlines.iter().filter(|deadline| deadline.has_passed()) {
            self.lost = true;
            self.stop(signal::TERM, deadline.kill_at());
        }
    }

    /// Asks the tree to end. An inner wrapper passes the signal to its own command, which so gets it once.
    fn stop(&mut self, signal: i32, kill_at: Duration) {
        self.kill_at = Some(self.kill_at.map_or(kill_at, |earlier| earlier.min(kill_at)));
        if signal == signal::KILL {
            self.kill_at = Some(clock::monotonic());
        } else if self.asked != signal::TERM && self.asked != signal {
            self.asked = signal;
            for pid in self.tree(true) {
                let _ = send(pid, signal).and_then(|()| send(pid, libc::SIGCONT));
            }
        }
    }

    /// The whole tree, not only our children: a process that is stuck in its exit keeps its own from us.
    fn tree(&self, spare_guardians: bool) -> Vec<u32> {
        let spared = |process: &Descendant| {
            spare_guardians && process.stat.as_ref().is_some_and(Stat::is_guardian) && process.pid != self.command
        };
        let found = descendants::find(|process| !spared(process));
        let may_live = |process: &Descendant| process.stat.as_ref().is_none_or(|stat| !stat.dead);
        let others = found.iter().filter(|process| may_live(process) && !spared(process)).map(|process| process.pid);
        let command = self.status.is_none().then_some(self.command);
        command.into_iter().chain(others.filter(|&pid| Some(pid) != command)).collect()
    }

    /// Kills the tree, and says whether anything is left that is worth waiting for.
    fn kill(&mut self) -> bool {
        let overdue = self.kill_at.map_or(Duration::ZERO, |kill_at| clock::monotonic().saturating_sub(kill_at));
        // Inner guardians get a moment to clear up and to give up their wrappers' locks, but not at our own lock's cost.
        let tree = self.tree(!self.lost && overdue < PATIENCE / 2);
        let killed = tree.iter().filter(|&&pid| send(pid, signal::KILL).is_ok()).count();
        if overdue < PATIENCE {
            return true;
        }
        // While a lock lasts, it is kept for what is stuck. Otherwise nobody should wait for a mount to come back.
        if self.lost || self.orders.deadlines.iter().all(|deadline| !deadline.is_set()) {
            self.report(true);
        }
        // Only what we have found and may not signal is given up: it belongs to another user, as after `sudo`.
        killed > 0 || tree.is_empty() || self.status.is_none()
    }

    /// Collects the dead, and says whether any child is left.
    fn reap(&mut self) -> bool {
        loop {
            let mut status = 0;
            // SAFETY: `status` is a valid place for the result.
            match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::__WALL) } {
                0 => return true,
                -1 => return Errno::last() != Errno::ECHILD,
                pid if pid as u32 == self.command && self.status.is_none() => self.status = Some(status),
                _ => {}
            }
        }
    }

    fn report(&mut self, lingers: bool) {
        if !std::mem::replace(&mut self.reported, true) {
            let largest_kilobytes = getrusage(UsageWho::RUSAGE_CHILDREN).map_or(0, |usage| usage.max_rss() as u32);
            let report =
                Report { status: self.status.unwrap_or(signal::KILL), lost: self.lost, lingers, largest_kilobytes };
            self.orphaned |= (&self.orders.socket).write_all(&report.encode()).is_err();
        }
    }
}
