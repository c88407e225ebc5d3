//! Signals to this process. The handler only records one; the program decides what follows.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use std::{io, mem, ptr};

use nix::errno::Errno;
use nix::libc::{self, c_int};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

use crate::clock;

pub const HUP: i32 = libc::SIGHUP;
pub const INT: i32 = libc::SIGINT;
pub const KILL: i32 = libc::SIGKILL;
pub const TERM: i32 = libc::SIGTERM;

const CAUGHT: [Signal; 4] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT];

static FIRST: AtomicI32 = AtomicI32::new(0);
/// The first signal that did not come from the keyboard, which reaches our commands by itself.
static FIRST_SENT: AtomicI32 = AtomicI32::new(0);
/// The signals from others, and those from our parent, which may only be passing on what our whole group was sent.
static COUNTS: [AtomicU32; 2] = [const { AtomicU32::new(0) }; 2];
/// In milliseconds of [`clock::monotonic`].
static LAST_AT: AtomicU64 = AtomicU64::new(0);
/// Signals as close as this are one: `timeout` signals its command, and then its group.
const SAME_WITHIN_MILLIS: u64 = 50;
static BELL: OnceLock<Option<Bell>> = OnceLock::new();

/// A pipe that nobody reads, so that from the first signal on it wakes every thread that polls it.
struct Bell {
    owner: u32,
    heard: io::PipeReader,
    rung: io::PipeWriter,
}

extern "C" fn record(signal: c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: with SA_SIGINFO the kernel passes a valid `info`.
    let (code, sender) = unsafe { ((*info).si_code, (*info).si_pid()) };
    let now = clock::monotonic().as_millis() as u64;
    if now.saturating_sub(LAST_AT.swap(now, SeqCst)) >= SAME_WITHIN_MILLIS {
        COUNTS[usize::from(sender == nix::unistd::getppid().as_raw())].fetch_add(1, SeqCst);
    }
    let typed = matches!(signal, libc::SIGINT | libc::SIGQUIT) && code == libc::SI_KERNEL;
    if !typed {
        let _ = FIRST_SENT.compare_exchange(0, signal, SeqCst, SeqCst);
    }
    // For an instant after a fork the child has this handler and our pipe.
    if FIRST.compare_exchange(0, signal, SeqCst, SeqCst).is_ok()
        && let Some(Some(bell)) = BELL.get()
        && bell.owner == std::process::id()
    {
        let errno = Errno::last_raw();
        // SAFETY: this writes one byte of a static to a descriptor that is never closed.
        unsafe { libc::write(bell.rung.as_raw_fd(), c"".as_ptr().cast(), 1) };
        Errno::set_raw(errno);
    }
}

fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut old: libc::sigaction = mem::zeroed();
        libc::sigaction(signal as c_int, ptr::null(), &mut old) == 0 && old.sa_sigaction == libc::SIG_IGN
    }
}

fn handle(signal: Signal, handler: SigHandler) {
    // SAFETY: the only handler that acts is `record`, which uses atomics, `clock_gettime`, `getppid` and `write` alone.
    let _ = unsafe { sigaction(signal, &SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty())) };
}

/// From now on TERM, INT, HUP and QUIT do not end this process: [`received`] reports them, [`sleep`] and waits for a
/// lock end early, and a waited-for [`crate::child::Child`] is stopped. A signal that our caller ignores, as under
/// `nohup`, stays ignored. Calling this again does nothing.
pub fn catch() {
    let mut first_call = false;
    BELL.get_or_init(|| {
        first_call = true;
        io::pipe().ok().map(|(heard, rung)| Bell { owner: std::process::id(), heard, rung })
    });
    for signal in CAUGHT.into_iter().filter(|&signal| first_call && !is_ignored(signal)) {
        handle(signal, SigHandler::SigAction(record));
    }
}

/// From now on this process outlives the signals with which people tell a whole job something, such as USR1. Its
/// commands do not inherit that. USR2 is left out, since LSF sends it at the run limit.
pub fn outlive_notices() {
    extern "C" fn do_nothing(_: c_int) {}
    let notices = [Signal::SIGUSR1, Signal::SIGALRM, Signal::SIGVTALRM, Signal::SIGIO, Signal::SIGPWR];
    for signal in notices.into_iter().filter(|&signal| !is_ignored(signal)) {
        handle(signal, SigHandler::Handler(do_nothing));
    }
}

/// The first signal since [`catch`]. It stays set.
pub fn received() -> Option<i32> {
    Some(FIRST.load(SeqCst)).filter(|&signal| signal != 0)
}

/// How often this process has been told to stop since [`catch`]. A signal that reaches it by two ways counts once.
pub fn count() -> u32 {
    COUNTS[0].load(SeqCst).max(COUNTS[1].load(SeqCst))
}

/// As [`received`], but not Ctrl-C or Ctrl-\, which the terminal gives to our commands as well.
pub(crate) fn sent() -> Option<i32> {
    Some(FIRST_SENT.load(SeqCst)).filter(|&signal| signal != 0)
}

/// Sleeps, unless a signal has been received or arrives meanwhile; gives that signal.
pub fn sleep(duration: Duration) -> Option<i32> {
    let end = clock::monotonic().saturating_add(duration);
    while received().is_none() && clock::monotonic() < end {
        poll(&[], end.saturating_sub(clock::monotonic()));
    }
    received()
}

/// Waits until a descriptor is readable, a signal arrives or `limit` has passed. It may return early.
pub(crate) fn poll(fds: &[BorrowedFd<'_>], limit: Duration) {
    let (bell, longest) = match BELL.get() {
        Some(Some(bell)) if received().is_none() => (Some(bell.heard.as_fd()), Duration::from_secs(3600)),
        // The bell rings once, so later signals are found by looking.
        Some(_) => (None, Duration::from_millis(100)),
        None => (None, Duration::from_secs(1)),
    };
    let mut fds: Vec<PollFd> = fds.iter().copied().chain(bell).map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
    let _ = ppoll(&mut fds, Some(limit.min(longest).into()), None);
}

/// In a new command, before it is executed: a signal that is pending must act on it, not reach our handler.
pub(crate) fn release() {
    for signal in CAUGHT.into_iter().filter(|&signal| BELL.get().is_some() && !is_ignored(signal)) {
        handle(signal, SigHandler::SigDfl);
    }
}

/// A caller that ignores SIGCHLD passes that on, and the kernel would then discard our children's statuses.
pub(crate) fn keep_statuses() {
    if is_ignored(Signal::SIGCHLD) {
        handle(Signal::SIGCHLD, SigHandler::SigDfl);
    }
}

/// Ends this process by `signal`, as its command ended, so that Ctrl-C also ends a shell's loop around it. Returns
/// only if that signal does not end a process.
pub fn die_of(signal: i32) {
    // A core file of ours would replace the command's.
    let _ = nix::sys::prctl::set_dumpable(false);
    let _ = signal_hook::low_level::emulate_default_handler(signal);
}
