//! The protocol. One idea carries it: renaming or unlinking a name that is never used twice is a compare-and-swap that
//! the server decides. A listing only suggests what to try, so a stale one costs time and never safety.
//!
//! The functions are `async` only so that the simulation can suspend a client at any call. Real storage never suspends
//! one, and [`run`] is the whole executor.

pub mod beat;
mod beat_name;
pub mod head;
pub mod queue;
pub mod silence;
pub mod state;
pub mod watch;
mod world;

pub use world::{World, run, server_now};
