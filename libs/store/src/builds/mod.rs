//! A build's directory. No two machines write one file with different content, so their copies can be laid over one another.
//!
//! ```text
//! build.json                        marks the directory as ours
//! plans/<platform>.json             written once
//! shards/<shard>.txt                the tests in running order, for people and scripts
//! reruns/<stage>.<round>.json
//! results/<shard or stage>/<run>/   run.json, journals, logs/, outputs.json, outputs/, put-back.<id>.json, overtaken
//! cancel/<id>.json, <id>.lifted
//! queue/<stage>/<round>/            owners/<shard>.json, events/<number>.json
//! queue/<stage>/failures/           an empty file for each failure that counts towards `max_failures`
//! .earlier/<number>/                another build or commit that had this directory before
//! .locks/                           locks and leases
//! ```

mod ahead;
mod attempts;
mod cancel;
pub mod carried;
mod dir;
mod earlier;
mod failure_marks;
mod feeds;
mod liveness;
mod needs;
pub mod outputs;
mod plans;
mod portable;
mod queue;
mod queue_view;
pub mod replan;
pub mod rerun;
mod runs;
pub mod start;
pub mod unended;
mod view;

pub use dir::BuildDir;
pub use liveness::WhenInDoubt;
pub use needs::NeedsWatch;
pub use queue::{Owner, QueueDir};
pub use queue_view::QueueView;
pub use runs::{Journal, RESTRICTED_LOGS, RunDir};
pub use view::BuildView;
