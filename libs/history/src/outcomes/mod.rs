//! The record of outcomes: for each branch and section, its builds in order, and how each test came out in them.
//!
//! [`Outcomes::learn`] adds an [`Observed`] build. [`Outcomes::trunk`] and [`Outcomes::timeline`] give a [`Timeline`],
//! which answers for each test.

mod ageing;
mod branch;
mod build;
mod learn;
mod observed;
mod record;
mod standing;
#[cfg(test)]
mod tests;
mod timeline;

pub use branch::Branch;
pub use build::{Build, Mark};
pub use observed::Observed;
pub use record::Outcomes;
pub use standing::{FAILING_AFTER_BUILDS, FLAKY_FOR_BUILDS, Standing, State};
pub use timeline::{TestHistory, Timeline};
