//! Numbers that describe a design: from the tools' own reports, and from what a task says itself.

mod file;
mod lines;
mod number;
mod tools;

use std::collections::BTreeMap;

pub use file::{is_a_report, of_report};
pub use lines::of_lines;
pub use number::{number, rounded};

/// By name. Each is finite.
pub type Metrics = BTreeMap<String, f64>;
