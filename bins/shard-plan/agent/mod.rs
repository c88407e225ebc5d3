//! An agent of the dynamic queue. `results::queue` has the log's rules; this keeps to them on the shared directory.
//!
//! A session takes a lease, claims units through the log, writes results into its own journals, and closes itself with a
//! last event. If its lease lapses, another agent writes that event for it, from the journals as they stand then.

mod session;

pub use session::work;
