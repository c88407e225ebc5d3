//! Reuse. `make` asks [`of_stages`], a run keeps its [`RunInputs`], and `update` calls [`learn`].

mod change_mark;
mod files;
mod input_scan;
mod learn;
pub mod listed;
mod of_stages;
mod planner;
mod record_dir;
mod records;
mod run_inputs;

pub use learn::learn;
pub use of_stages::of_stages;
pub use run_inputs::RunInputs;
