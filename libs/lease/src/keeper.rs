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

struct RenewalState {
    renewed: Duration,
    gone: bool,
    /// The deadline follows the renewals.
    armed: bool,
    ending: bool,
    ended: bool,
}

struct Shared {
    renewal_state: Mutex<RenewalState>,
    changed: Condvar,
    deadline: Deadline,
    length: Duration,
}

pub struct Keeper {
    id: String,
    shared: Arc<Shared>,
}

impl Shared {
    fn renewal_state(&self) -> MutexGuard<'_, RenewalState> {
        self.renewal_state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for `event`, and says whether it came.
    fn wait(&self, limit: Duration, event: impl Fn(&RenewalState) -> bool) -> bool {
        let waited =
            self.changed.wait_timeout_while(self.renewal_state(), limit, |renewal_state| !event(renewal_state));
        event(&waited.unwrap_or_else(PoisonError::into_inner).0)
    }

    fn update(&self, change: impl FnOnce(&mut RenewalState)) {
        let mut renewal_state = self.renewal_state();
        change(&mut renewal_state);
        // A deadline that has passed stays passed: a guardian may have acted on it.
        if !self.deadline.has_passed() {
            let now = clock::monotonic();
            if renewal_state.gone || renewal_state.ending {
                self.deadline.set(now, now + if renewal_state.armed { BRIEFLY } else { sys::child::GRACE });
            } else if renewal_state.armed {
                let (term_at, kill_at) = beat::deadlines(renewal_state.renewed, self.length);
                self.deadline.set(term_at, kill_at);
            }
        }
        drop(renewal_state);
        self.changed.notify_all();
    }

    fn keep(&self, disk: &Disk, mut lease: Own) {
        let mut failing = false;
        while !self.wait(lease.pause(failing), |renewal_state| renewal_state.ending) {
            let renewal = run(lease.renew(disk));
            failing = renewal.is_err();
            let gone = matches!(renewal, Ok(false));
            self.update(|renewal_state| (renewal_state.renewed, renewal_state.gone) = (lease.renewed, gone));
            if gone {
                break;
            }
        }
        let _ = run(lease.release(disk));
        self.update(|renewal_state| renewal_state.ended = true);
    }
}

impl Keeper {
    pub fn start(disk: &Disk, lease: Own) -> io::Result<Self> {
        let (disk, id) = (disk.clone(), lease.id.clone());
        let started = Deadline::new(disk.release_later(&id)).and_then(|deadline| {
            let renewal_state =
                RenewalState { renewed: lease.renewed, gone: false, armed: false, ending: false, ended: false };
            let (renewal_state, changed) = (Mutex::new(renewal_state), Condvar::new());
            let shared = Arc::new(Shared { renewal_state, changed, deadline, length: lease.length() });
            let (kept, disk) = (shared.clone(), disk.clone());
            std::thread::Builder::new().spawn(move || kept.keep(&disk, lease)).map(|_| shared)
        });
        let shared = started.inspect_err(|_| drop(run(beat::end(&disk, &id))))?;
        Ok(Self { id, shared })
    }

    /// From now on the lease counts as lost if it is not renewed in time.
    pub fn arm(&self) {
        self.shared.update(|renewal_state| renewal_state.armed = true);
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
        Some(self.shared.renewal_state())
            .filter(|renewal_state| !renewal_state.gone)
            .map(|renewal_state| renewal_state.renewed)
    }
}

impl Drop for Keeper {
    /// Waiting out a stall spares the others a whole lease. Past the deadline there is little left to spare them.
    fn drop(&mut self) {
        let shared = &self.shared;
        shared.update(|renewal_state| renewal_state.ending = true);
        let (worthless_at, _) = beat::deadlines(shared.renewal_state().renewed, shared.length);
        while !shared.wait(BRIEFLY, |renewal_state| renewal_state.ended)
            && clock::monotonic() < worthless_at
            && sys::signal::received().is_none()
        {}
    }
}
