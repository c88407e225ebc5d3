//! One try of one test: how it came out, and how long it can have taken.

use serde::{Deserialize, Serialize};

/// About 116 days. A million such times still add up within 64 bits.
pub const LONGEST_SECONDS: f64 = 1e7;

/// How one try of one test came out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    #[default]
    Passed,
    Skipped,
    Failed,
}

/// `seconds`, if a test can have taken that long.
pub fn check_seconds(seconds: f64) -> Result<f64, String> {
    match (0.0..=LONGEST_SECONDS).contains(&seconds) {
        true => Ok(seconds.abs()),
        false => Err(format!("{seconds:?} is not a possible time: it must be from 0 to {LONGEST_SECONDS} seconds")),
    }
}
