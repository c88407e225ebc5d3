//! What tests did and how long they took. Nothing here reads a clock, the environment, a disk or a process.

pub mod results;
pub mod verdict;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    Skipped,
    Failed,
}
