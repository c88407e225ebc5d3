//! Waiting for a lock. A thread does the work, so that a time limit or a signal ends the wait even if the storage hangs.

use std::cell::Cell;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use common::{Error, Exit, Result};
use sys::process::Identity;
use sys::{clock, signal};

use crate::busy::Busy;
use crate::disk::Disk;
use crate::keeper::Keeper;
use crate::location::LockLocation;
use crate::names::Names;
use crate::participant::{self, Participant};
use crate::protocol::beat::Own;
use crate::protocol::queue::{self, QueueResult, Waiter};
use crate::protocol::run;
use crate::protocol::state::{Mode, QueueEntry};

/// With no sign of life for this long, the storage counts as hung. A healthy NFSv3 server may answer "try later", and
/// Linux then waits 5 s; this allows for that twice.
const STALL: Duration = Duration::from_secs(12);
const STALL_AFTER_SIGNAL: Duration = Duration::from_secs(2);
const REMIND_EVERY: Duration = Duration::from_secs(300);
/// How often the lock's directory may vanish, as when it is retired, before that is an error.
const MOST_REOPENINGS: u32 = 20;

type WaitResult = Result<Result<(Keeper, QueueEntry), Busy>>;

struct Progress {
    /// When the storage last answered.
    at: Mutex<Duration>,
    abandoned: AtomicBool,
}

impl Progress {
    fn at(&self) -> std::sync::MutexGuard<'_, Duration> {
        self.at.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `limit` is a time of [`clock::monotonic`].
pub(crate) fn enter(lock: &LockLocation, request: QueueEntry, length: Duration, limit: Duration) -> WaitResult {
    let progress = Arc::new(Progress { at: Mutex::new(clock::monotonic()), abandoned: AtomicBool::new(false) });
    let (tell, told) = mpsc::channel();
    let work = {
        let (lock, progress) = (lock.clone(), progress.clone());
        // If nobody listens any more, the result is dropped, and with it the lock.
        move || drop(tell.send(work(&lock, &progress, &request, length, limit)))
    };
    std::thread::Builder::new().spawn(work).map_err(|why| lock.failure(why))?;
    let mut warned = false;
    loop {
        match told.recv_timeout(Duration::from_millis(200)) {
            Ok(result) => return result,
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            Err(why) => return Err(lock.failure(io::Error::other(why))),
        }
        let now = clock::monotonic();
        let stall = now.saturating_sub(*progress.at());
        let signal = signal::received().filter(|_| stall > STALL_AFTER_SIGNAL);
        if signal.is_some() || stall > STALL && now > limit {
            progress.abandoned.store(true, SeqCst);
            return signal
                .map_or_else(|| Ok(Err(Busy::new(lock, Vec::new(), false))), |signal| Err(interrupted(lock, signal)));
        }
        if stall > STALL && !std::mem::replace(&mut warned, true) {
            log::info!("waiting for {}: the storage does not answer", lock.name());
        }
    }
}

fn interrupted(lock: &LockLocation, signal: i32) -> Error {
    Error::new(Exit::Signal(signal), format!("interrupted while waiting for {}", lock.name()))
}

fn work(
    lock: &LockLocation,
    progress: &Arc<Progress>,
    request: &QueueEntry,
    length: Duration,
    limit: Duration,
) -> WaitResult {
    let mut reopenings = 0;
    let outcome = loop {
        let outcome = lock.open().and_then(|disk| {
            let waiter = Waiting { lock, disk: &disk, progress, mode: &request.mode, said_at: Cell::new(None) };
            // The keeper's renewals are not counted: they may be answered while a call of ours hangs.
            let progress = progress.clone();
            let disk = disk.reporting(move || *progress.at() = clock::monotonic());
            run(queue::enter(&disk, &waiter, request, length, limit))
        });
        match outcome {
            Err(why) if sys::dir::is_absent(&why) && reopenings < MOST_REOPENINGS => reopenings += 1,
            outcome => break outcome,
        }
    };
    match (outcome, signal::received()) {
        (Ok(QueueResult::Entered(keeper, entry)), _) => {
            // Or a cached "no such file" beside the lock would hide the last holder's work.
            sys::dir::refresh(sys::dir::parent(&lock.dir));
            Ok(Ok((keeper, *entry)))
        }
        (_, Some(signal)) if limit > clock::monotonic() => Err(interrupted(lock, signal)),
        (Ok(QueueResult::GaveUp(rivals)), _) => {
            let is_nested = rivals.iter().any(wraps_us);
            let busy = Busy::new(lock, rivals.iter().map(Participant::of).collect(), is_nested);
            if is_nested && limit == Duration::MAX {
                Err(Error::from(busy).with_exit(Exit::Usage))
            } else {
                Ok(Err(busy))
            }
        }
        (Err(why), _) => Err(lock.failure(why)),
    }
}

/// Whether this holder waits for a command of which we are part, so that to wait for it is to wait for ever.
fn wraps_us(entry: &QueueEntry) -> bool {
    entry.token.is_some()
        && (sys::process::carries(&entry.lease)
            || entry.wraps && entry.owner.as_ref().is_some_and(Identity::is_ancestor))
}

struct Waiting<'a> {
    lock: &'a LockLocation,
    disk: &'a Disk,
    progress: &'a Progress,
    mode: &'a Mode,
    said_at: Cell<Option<Duration>>,
}

impl Waiting<'_> {
    /// Says what we wait for, unless waiting is futile.
    fn announce(&self, rivals: &[&QueueEntry]) -> bool {
        if self.said_at.replace(Some(clock::monotonic())).is_none() {
            if rivals.iter().any(|rival| wraps_us(rival)) {
                return false;
            }
            let disagrees =
                |theirs: &Mode| ![self.mode, theirs].contains(&&Mode::Exclusive) && !self.mode.mixes_with(theirs);
            if let Some(rival) = rivals.iter().find(|rival| disagrees(&rival.mode)) {
                let (name, ours, theirs) = (self.lock.name(), self.mode, &rival.mode);
                log::warn!("we ask for {name} as \"{ours}\" but another party as \"{theirs}\", so we take turns");
            }
        }
        let participants: Vec<Participant> = rivals.iter().map(|rival| Participant::of(rival)).collect();
        log::info!("waiting for {}: {}", self.lock.name(), participant::describe(&participants));
        true
    }
}

impl Waiter for Waiting<'_> {
    type Kept = Keeper;

    fn keep(&self, lease: Own) -> io::Result<Keeper> {
        Keeper::start(self.disk, lease)
    }

    fn out_of_service(&self, rivals: &[&QueueEntry]) -> io::Result<Vec<String>> {
        let (names, ours) = (Names::in_dir(&self.lock.dir), self.mode.names());
        if ours.is_empty() {
            return Ok(Vec::new());
        }
        let out = names.out_of_service(ours.iter().chain(rivals.iter().flat_map(|rival| rival.mode.names())))?;
        if !ours.iter().all(|name| out.contains(name)) {
            return Ok(out);
        }
        let records = names.disabled().unwrap_or_default();
        let with_reason = |name: &String| {
            let reason = records.iter().find(|record| record.name == *name).and_then(|record| record.reason.as_ref());
            reason.map_or_else(|| name.clone(), |reason| format!("{name} ({reason})"))
        };
        let listed = ours.iter().map(with_reason).collect::<Vec<_>>().join(", ");
        let error = Error::unavailable(format!("every name is out of service: {listed}"));
        Err(io::Error::other(error.hint("once one is mended, run nfs-lock --enable NAME LOCK")))
    }

    fn preferred(&self, names: &[String]) -> Vec<String> {
        if self.lock.rotates { Names::in_dir(&self.lock.dir).longest_rested_first(names) } else { names.to_vec() }
    }

    async fn pause(&self, time: Duration, rivals: &[&QueueEntry]) -> bool {
        *self.progress.at() = clock::monotonic() + time;
        let is_due = self.said_at.get().is_none_or(|at| clock::monotonic() > at + REMIND_EVERY);
        let goes_on = match rivals {
            // A program that is clearing up after a signal still gets a lock that is free.
            [] => {
                std::thread::sleep(time);
                true
            }
            _ => (!is_due || self.announce(rivals)) && signal::sleep(time).is_none(),
        };
        goes_on && !self.progress.abandoned.load(SeqCst)
    }
}
