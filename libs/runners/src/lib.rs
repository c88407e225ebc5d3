//! How each runner lists tests and runs them, and what its reports say.
//!
//! A runner is a module that implements [`Runner`], and a line in [`table`]. It reaches the run that started it only
//! through a [`Supervisor`].

mod bazel;
mod calls;
pub mod captured;
pub mod collection;
mod ctest;
mod custom;
mod deps;
mod dispatcher;
mod each;
mod exchange;
mod follower;
mod gtest;
pub mod junit;
pub mod limits;
pub mod matching;
pub mod memory;
mod nextest;
pub mod patterns;
pub mod process;
mod program;
mod pytest;
pub mod relay;
mod reports;
mod reproduce;
mod runner;
mod supervisor;
pub mod table;
mod test_output;
mod vunit;
mod worker_pool;

pub use program::Program;
pub use reproduce::reproduce;
pub use runner::{Call, Runner};
pub use supervisor::{CallPaths, Stop, Supervisor};
