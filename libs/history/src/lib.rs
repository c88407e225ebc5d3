//! What has been learned of tests. Nothing here reads a clock, the environment, a disk or a process.

pub mod estimates;
pub mod metrics;
mod micros;
pub mod outcomes;
pub mod peaks;
pub mod precedents;
pub mod risk;
pub mod times;
pub mod timing_files;
