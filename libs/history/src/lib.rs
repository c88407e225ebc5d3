//! What has been learned of tests. Nothing here reads a clock, the environment, a disk or a process.

pub mod durations;
pub mod estimates;
pub mod keys;
mod micros;
pub mod outcomes;
pub mod peaks;
pub mod precedents;
pub mod reuse;
pub mod risk;
pub mod spelling;
pub mod times;
