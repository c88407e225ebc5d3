//! The lease, and the queue behind every lock. docs/nfs-lock.md states its promises and limits, and
//! docs/design/lock.md how it keeps them.
//!
//! - [`Lease`] says "I am alive" to every machine; a [`Watcher`] reads another's, and may revoke it.
//! - [`Lock`] admits the owners of leases in order of arrival, and gives each a [`Held`].
//!
//! `protocol` makes every decision, over the narrow interface of `protocol::World`. The other modules give it real
//! storage, threads and messages; `simulation` gives it a hostile network.

mod busy;
mod disk;
mod keeper;
mod location;
mod lock;
mod names;
mod participant;
mod plain;
mod protocol;
mod waiting;

pub use busy::Busy;
pub use lock::{Held, Lock, Wait};
pub use names::{Disabled, Names};
pub use participant::Participant;
pub use plain::{Lease, Watcher, watch_all};
pub use protocol::silence::Sign;
pub use protocol::state::Mode;

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
