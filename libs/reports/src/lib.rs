//! What tools say: JUnit, the causes of a failure, and how one test is spelled in them all.

pub mod cause;
pub mod fingerprint;
mod format;
pub mod junit;
pub mod keys;
pub mod matching;
pub mod metrics;
mod outcome;
pub mod spelling;

pub use format::Format;
pub use outcome::{LONGEST_SECONDS, Outcome, check_seconds};
