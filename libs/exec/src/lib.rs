//! The executor. It runs tasks, which are tests and steps, and holds each to its stage's limits, patterns and memory.

pub mod captured;
pub mod context;
pub mod crew;
mod dispatcher;
pub mod follower;
pub mod limits;
pub mod memory;
pub mod patterns;
pub mod pool;
pub mod process;
pub mod program;
pub mod relay;
pub mod test_output;
mod transcript;
pub mod watch;
mod watching;

pub use context::{Call, CallPaths, METRICS, RunContext, Stop};
pub use program::Program;
pub use watching::Watching;
