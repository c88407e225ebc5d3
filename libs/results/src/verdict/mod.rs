//! From a build's plans and results to one answer. Green must be proven: whatever has no result counts against it.
//!
//! [`Facts`] are tallied into a [`BuildProgress`], which is enough to say what may start and whether the build has ended.
//! [`judge`] turns that into the [`Verdict`] that people read.

pub(crate) mod facts;
mod judgement;
mod measured;
mod open_runs;
mod progress;
mod session;
mod status;
mod tally;

pub use facts::{Facts, LeaseHolder, Liveness, QueueLog, Recorded};
pub use judgement::{ShardVerdict, Verdict, judge};
pub use measured::{TaskMetrics, metrics_of};
pub use open_runs::OpenRun;
pub use progress::{BuildProgress, PlatformVerdict};
pub use session::{Session, SessionState};
pub use status::{Reason, Status};
pub use tally::{ShardTally, TestVerdict};
