//! A streaming reader of JUnit XML, whose memory does not grow with the report.
//!
//! `<testcase>` elements count at any depth, and [`weigh`] says what their status and their suites' totals add. A case is
//! given out once it is closed, so a report that was cut short yields what was whole, and says that it was cut.

mod case;
mod excerpt;
pub mod files;
mod foreign;
mod reader;
mod tag;
#[cfg(test)]
mod tests;
mod tokenizer;
pub mod weigh;

pub use case::{Case, OUTSIDE_ANY_TEST, Reading};
pub use reader::{foreign_root, read};
