//! What came of running a plan, and what is to run next.
//! Nothing here reads a clock, the environment, a disk or a process.

pub mod admission;
pub mod closing;
pub mod excuse;
pub mod failure_limit;
pub mod journal;
pub mod ledger;
pub mod metrics;
pub mod needs;
pub mod outlook;
pub mod own_time;
pub mod provenance;
pub mod queue;
pub mod rerun;
pub mod reuse;
pub mod verdict;
pub mod weigh;

pub use reports::{LONGEST_SECONDS, Outcome, check_seconds};
