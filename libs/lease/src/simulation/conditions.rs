//! What a schedule may do to the protocol, and for how long.

use std::time::Duration;

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Faults cease then.
pub const CALM_AT: Duration = ms(8_000);
/// By then every survivor must have had all its turns.
pub const END: Duration = ms(120_000);

/// A way to get the protocol wrong, applied between the real code and the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// A lease is gone if a listing shows no beat.
    TrustsListings,
    /// Revoking removes whichever beat is there.
    RevokesAnyName,
    /// A renewal counts from its reply.
    TimesFromTheReply,
    /// A commit renames whichever head is there.
    CommitsBlindly,
    /// A holder that cannot renew goes on.
    HasNoDeadline,
    /// A newcomer queues before the other waiters.
    JumpsTheQueue,
    /// A token is the time on the holder's clock.
    TakesTokensFromItsClock,
    /// Silence is never death.
    NeverRevokes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weather {
    /// Only stale caches and skewed clocks. Nobody may lose a lease, or get an error.
    Fair,
    /// Only the server goes away for a while. Nobody who rides that out may lose a lease.
    Outage,
    /// Lost replies, late calls, stalls, partitions and crashes.
    Storm,
    /// A storm, in which someone also damages the state and leaves junk.
    Vandals,
    /// A storm, in which every participant tries to retire the lock.
    Retiring,
}
