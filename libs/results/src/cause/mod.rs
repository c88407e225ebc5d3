//! Why a test failed: the lines of its output that say so.

mod forms;

pub use forms::{Kind, is_error_line, kind_of};
