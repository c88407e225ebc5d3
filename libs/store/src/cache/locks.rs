//! The cache's locks. They are taken in the order tag, origin, then either mirror or the move of a tag.
//!
//! All ride out an outage, and no command is stopped for losing one: the worst that follows is a second fill, which is
//! harmless. Signals are caught from the first lock on, so that a cancelled job lets go at once.

use std::time::Duration;

use common::{Exit, Result, settings};
use lease::{Held, Lock, Mode, Wait};

use super::entry::CacheEntry;
use super::record::Record;
use crate::in_use;

/// Reading less than this takes no longer than a lock does. If `prune` wins that race, the reader sees a miss.
const WORTH_A_LOCK: u64 = 16 << 20;

/// How long others wait for us, and we for them.
#[derive(Clone, Copy)]
pub struct Patience {
    lease: Duration,
    wait: Wait,
}

impl Patience {
    pub fn new(lease: Option<Duration>, wait: Option<Duration>) -> Result<Self> {
        Ok(Self { lease: settings::lease(lease)?, wait: wait.map_or(Wait::Forever, Wait::For) })
    }

    pub fn take(self, lock: Lock) -> Result<Held> {
        sys::signal::catch();
        Ok(lock.lease(self.lease).only_wrapping().acquire(self.wait)??)
    }
}

/// For filling or repairing an entry.
pub fn exclusive(entry: &CacheEntry, patience: Patience) -> Result<Held> {
    patience.take(in_use::prepared(entry.root(), entry.relative())?)
}

/// Keeps `prune` away.
pub fn shared(entry: &CacheEntry, patience: Patience) -> Result<Held> {
    patience.take(in_use::prepared(entry.root(), entry.relative())?.mode(Mode::Shared))
}

/// Keeps `prune` away from a long read, if that can be had at once. A reader is right without it.
pub fn reading(entry: &CacheEntry, record: &Record, patience: Patience) -> Option<Held> {
    (record.bytes >= WORTH_A_LOCK).then(|| shared(entry, Patience { wait: Wait::No, ..patience }).ok())?
}

/// Whether a failure is not the storage's, so that doing without that storage is no answer: a signal, `--wait`, or a
/// command that waits for its own fill.
pub fn is_final(exit: Exit) -> bool {
    matches!(exit, Exit::Signal(_) | Exit::Busy | Exit::Usage)
}
