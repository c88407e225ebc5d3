//! From a configuration, an inventory and estimates to a plan. Nothing here reads a clock, the environment, a disk or a
//! process, and nothing depends on hash order: machines that share no storage must all compute the same plan.

pub mod balance;
pub mod config;
mod file;
pub mod inventory;
mod make;
pub mod select;
mod shape;
pub mod tags;
pub mod variants;

pub use file::{Feeder, LeftOut, Plan, Planned, Rerun, Round, Shard, Stage, stages_of, units_of, unplanned_feeders};
pub use make::{Estimates, Listing, Request, make};

/// Times are whole microseconds, so that sums do not depend on their order.
pub type Micros = u64;

pub fn micros(seconds: f64) -> Micros {
    (seconds * 1e6).round() as Micros
}

pub fn seconds(micros: Micros) -> f64 {
    micros as f64 / 1e6
}
