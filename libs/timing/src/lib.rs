//! What tests did and how long they took. Nothing here reads a clock, the environment, a disk or a process.

pub mod durations;
pub mod estimates;
pub mod history;
pub mod junit;
mod keys;
pub mod matching;
pub mod provenance;
pub mod results;
pub mod spelling;
pub mod verdict;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    #[default]
    Passed,
    Skipped,
    Failed,
}
