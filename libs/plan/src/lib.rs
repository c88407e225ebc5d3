//! From a configuration, an inventory and estimates to a plan. Nothing here reads a clock, the environment, a disk or a
//! process, and nothing depends on hash order: machines that share no storage must all compute the same plan.

mod asked;
pub mod balance;
pub mod boards;
pub mod census;
pub mod config;
pub mod excuses;
pub mod expression;
mod file;
pub mod glob;
pub mod inventory;
mod make;
pub mod metrics;
pub mod patterns;
pub mod reuse;
pub mod rules;
pub mod seeds;
pub mod select;
mod shape;
pub mod tags;
mod time;
pub mod variants;

pub use asked::Asked;
pub use file::{
    Depends, Feeder, Plan, Planned, Rerun, Round, Shard, Stage, stages_of, tasks_of_step, units_of, unplanned_feeders,
};
pub use inventory::LeftOut;
pub use make::{Estimates, Listing, Request, Risks, make};
pub use time::{Micros, micros, seconds};
