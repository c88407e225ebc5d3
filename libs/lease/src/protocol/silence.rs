//! When silence means death. A watcher times it on its own clock, by the owner's lease length.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::beat_name::Beat;

/// What another's lease shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    /// It has been renewed within its length, as far as anyone can tell.
    Alive,
    /// It looks old, as every lease does after an outage. Watching it will tell.
    Suspect,
    /// It has been silent for long enough to be revoked.
    Lapsed,
    /// It has been released or revoked.
    Gone,
}

/// How long one beat has been seen.
#[derive(Clone, Copy, Debug)]
pub struct Watch {
    pub beat: Beat,
    first: Duration,
    last: Duration,
    /// The part of that time in which the storage is known to have answered.
    witnessed: Duration,
}

impl Watch {
    /// `age` is by the server's stamps, if they are to be trusted.
    ///
    /// An owner with a deadline has stopped its command once its length has passed, whatever the reason. One with none
    /// rides out an outage, so only silence that we witnessed on working storage counts against it.
    pub fn sign(&self, has_deadline: bool, age: Option<Duration>) -> Sign {
        let length = self.beat.length();
        let age = age.unwrap_or_default();
        let lapsed = match has_deadline {
            true => self.last - self.first >= length || age >= length * 2,
            false => self.witnessed >= length || self.witnessed >= length / 2 && age >= length,
        };
        match lapsed {
            true => Sign::Lapsed,
            false if age >= length => Sign::Suspect,
            false => Sign::Alive,
        }
    }

    /// Whether it has missed no more than one renewal since we first saw it.
    pub fn is_lively(&self) -> bool {
        self.last - self.first < self.beat.length() / 5
    }

    pub fn is_half_over(&self) -> bool {
        self.witnessed >= self.beat.length() / 2
    }
}

/// The watches of one process, by lease id. They outlast a call, so that one who keeps trying a lock also watches it.
#[derive(Default)]
pub struct Watches(Mutex<BTreeMap<String, Watch>>);

impl Watches {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    fn all(&self) -> MutexGuard<'_, BTreeMap<String, Watch>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn forget(&self, id: &str) {
        self.all().remove(id);
    }

    /// Records a listing that was asked for at `asked`, and showed `beat` at `now`.
    pub(super) fn note(&self, id: &str, beat: Beat, asked: Duration, now: Duration) -> Watch {
        let mut all = self.all();
        let mut watch = Watch { beat, first: now, last: now, witnessed: Duration::ZERO };
        if let Some(earlier) = all.get(id).filter(|earlier| earlier.beat == beat) {
            watch.first = earlier.first.min(now);
            // A stalled call starts the count again, and an outage may hide in a long gap between calls.
            let longest = beat.length() / 4;
            if now - asked <= longest.max(Duration::from_secs(1)) {
                watch.witnessed = earlier.witnessed + now.saturating_sub(earlier.last).min(longest);
            }
        }
        all.insert(id.to_owned(), watch);
        watch
    }

    /// A call failed or stalled, so an owner's may have too.
    pub fn doubt(&self, id: &str) {
        self.all().entry(id.to_owned()).and_modify(|watch| watch.witnessed = Duration::ZERO);
    }
}
