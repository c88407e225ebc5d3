//! The files that some work depends on: which ones a pattern names, and what each holds.

mod expand;
mod measure;
#[cfg(test)]
mod tests;

pub use expand::Expander;
pub use measure::{Content, Measured, change_time, measure_all};
