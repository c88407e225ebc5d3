//! Numbers that describe a design: from the tools' own reports, and from what a task says itself.

mod lines;
mod number;
mod tools;

use std::collections::BTreeMap;

pub use lines::of_lines;
pub use number::{number, rounded};
pub use tools::{is_a_report, of_report};

/// By name. Each is finite.
pub type Metrics = BTreeMap<String, f64>;

/// A report that is larger gives no number.
pub const LARGEST_REPORT: u64 = 256 << 20;
