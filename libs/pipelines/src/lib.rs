//! A plan's or a configuration's jobs in each CI system's words, and the generated blocks that hold them. Pure.

mod blocks;
mod diff;
pub mod drift;
mod flat_matrix;
mod format;
mod formats;
mod groovy;
mod jobs;
mod options;
mod pipeline;
mod render;
pub mod starter;
mod system;
mod yaml;

pub use blocks::carries_artifacts;
pub use options::Options;
pub use render::{Planned, Rendered, of_config, of_plans};
