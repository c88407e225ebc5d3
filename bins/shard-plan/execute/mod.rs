//! One run from start to end: a shard, or an agent's session on a queue. Only where the tests come from differs.

mod abort;
pub mod cleanup;
mod conclusion;
mod execution;
mod failure_count;
mod live_run;
mod logs;
mod metrics;
mod outputs;
mod recorder;
mod secrets;
mod supply;
mod task;
mod watch;
mod written;

pub use conclusion::{Breakdown, RunConclusion};
pub use execution::Execution;
pub use supply::{ClaimRequest, FixedList, Supply};
pub use task::Task;
