//! The thread that renews a lease and in the end releases it. It does nothing else, and nobody waits long for it, so
//! hung storage hangs only this thread.

use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use sys::child::Deadline;
use sys::clock;

use crate::disk::Disk;
use crate::protocol::beat::{self, Own};
use crate::protocol::queue::Kept;
use crate::protocol::run;

/// How long a release is awaited when it no longer matters much, or when we have been told to stop.
const BRIEFLY: Duration = Duration::from_secs(1);

struct Standing {
    renewed: Duration,
    gone: bool,
    /// The deadline follows the renewals.
    armed: bool,
    ending: bool,
    ended: bool,
}

struct Shared {
    standing: Mutex<Standing>,
    changed: Condvar,
    deadline: Deadline,
    length: Duration,
}

pub struct Keeper {
    id: String,
    shared: Arc<Shared>,
}

impl Shared {
    fn standing(&self) -> MutexGuard<'_, Standing> {
        self.standing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for `event`, and says whether it came.
    fn wait(&self, limit: Duration, event: impl Fn(&Standing) -> bool) -> bool {
        let waited = self.changed.wait_timeout_while(self.standing(), limit, |standing| !event(standing));
        event(&waited.unwrap_or_else(PoisonError::into_inner).0)
    }

    fn update(&self, change: impl FnOnce(&mut Standing)) {
        let mut standing = self.standing();
        change(&mut standing);
        // A deadline that has passed stays passed: a guardian may have acted on it.
        if !self.deadline.has_passed() {
            let now = clock::monotonic();
            if standing.gone || standing.ending {
                self.deadline.set(now, now + if standing.armed { BRIEFLY } else { sys::child::GRACE });
            } else if standing.armed {
                let (term_at, kill_at) = beat::deadlines(standing.renewed, self.length);
                self.deadline.set(term_at, kill_at);
            }
        }
        drop(standing);
        self.changed.notify_all();
    }

    fn keep(&self, disk: &Disk, mut lease: Own) {
        let mut failing = false;
        while !self.wait(lease.pause(failing), |standing| standing.ending) {
            let renewal = run(lease.renew(disk));
            failing = renewal.is_err();
            let gone = matches!(renewal, Ok(false));
            self.update(|standing| (standing.renewed, standing.gone) = (lease.renewed, gone));
            if gone {
                break;
            }
        }
        let _ = run(lease.release(disk));
        self.update(|standing| standing.ended = true);
    }
}

impl Keeper {
    pub fn start(disk: &Disk, lease: Own) -> io::Result<Self> {
        let (disk, id) = (disk.clone(), lease.id.clone());
        let started = Deadline::new(disk.release_later(&id)).and_then(|deadline| {
            let standing = Standing { renewed: lease.renewed, gone: false, armed: false, ending: false, ended: false };
            let (standing, changed) = (Mutex::new(standing), Condvar::new());
            let shared = Arc::new(Shared { standing, changed, deadline, length: lease.length() });
            let (kept, disk) = (shared.clone(), disk.clone());
            std::thread::Builder::new().spawn(move || kept.keep(&disk, lease)).map(|_| shared)
        });
        let shared = started.inspect_err(|_| drop(run(beat::end(&disk, &id))))?;
        Ok(Self { id, shared })
    }

    /// From now on the lease counts as lost if it is not renewed in time.
    pub fn arm(&self) {
        self.shared.update(|standing| standing.armed = true);
    }

    pub fn deadline(&self) -> &Deadline {
        &self.shared.deadline
    }
}

impl Kept for Keeper {
    fn id(&self) -> &str {
        &self.id
    }

    fn renewed(&self) -> Option<Duration> {
        Some(self.shared.standing()).filter(|standing| !standing.gone).map(|standing| standing.renewed)
    }
}

impl Drop for Keeper {
    /// Waiting out a stall spares the others a whole lease. Past the deadline there is little left to spare them.
    fn drop(&mut self) {
        let shared = &self.shared;
        shared.update(|standing| standing.ending = true);
        let (worthless_at, _) = beat::deadlines(shared.standing().renewed, shared.length);
        while !shared.wait(BRIEFLY, |standing| standing.ended)
            && clock::monotonic() < worthless_at
            && sys::signal::received().is_none()
        {}
    }
}
