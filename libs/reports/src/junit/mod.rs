//! A streaming reader of JUnit XML, whose memory does not grow with the report.
//!
//! `<testcase>` elements count at any depth, and [`status`] and [`totals`] say what else fails one. A case is
//! given out once it is closed, so a report that was cut short yields what was whole, and says that it was cut.

mod case;
mod excerpt;
pub mod files;
mod foreign;
mod reader;
mod status;
mod tag;
#[cfg(test)]
mod tests;
mod tokenizer;
mod totals;

pub use case::{Case, OUTSIDE_ANY_TEST, Reading};
pub use reader::{foreign_root, read};
