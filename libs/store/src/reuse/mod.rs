//! Reuse. `make` asks a [`Planner`], a run keeps a [`Witness`] of its inputs, and `update` calls [`learn`].

mod learn;
mod marker;
mod planner;
mod shelf;
mod survey;
mod witness;

pub use history::reuse::Standing;
pub use learn::learn;
pub use planner::Planner;
pub use witness::Witness;
