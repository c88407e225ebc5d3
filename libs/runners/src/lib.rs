//! How each runner lists tests, starts them, and says how they ended.
//!
//! A runner is a module that implements [`Runner`], and a line in [`table`]. It reaches the run that started it only
//! through an [`exec::RunContext`].

mod batches;
mod bazel;
pub mod cmake;
pub mod collection;
mod ctest;
mod custom;
pub mod detect;
mod each;
mod gtest;
mod nextest;
mod pytest;
mod recording;
mod reproduce;
mod runner;
mod step;
pub mod table;
mod vunit;

pub use reproduce::reproduce;
pub use runner::Runner;

/// What the pytest plug-in and VUnit's driver share.
const PROTOCOL: &str = include_str!("protocol.py");
