//! The lease, and the queue behind every lock. docs/nfs-lock.md states the protocol and its limits.
//!
//! - [`Lease`] says "I am alive" to every machine; a [`Watcher`] reads another's, and may revoke it.
//! - [`Lock`] admits the owners of leases in order of arrival, and gives each a [`Held`].
//!
//! `protocol` makes every decision, over the narrow interface of `protocol::World`. The other modules give it real
//! storage, threads and messages; `simulation` gives it a hostile network.

mod disk;
mod keeper;
mod lock;
mod participant;
mod plain;
mod protocol;
mod waiting;

pub use lock::{Busy, Held, Lock, Wait};
pub use participant::Participant;
pub use plain::{Lease, Watcher, watch_all};
pub use protocol::state::Mode;
pub use protocol::watch::Sign;

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
