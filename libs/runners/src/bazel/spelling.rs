//! How Bazel spells its program, options and labels.

use std::ffi::OsString;

pub const PROGRAM: &[&str] = &["bazel"];
/// The tag of the tests that no wildcard takes.
pub const MANUAL: &str = "manual";

pub fn option(name: &str, path: &std::path::Path) -> OsString {
    format!("--{name}={}", path.display()).into()
}

/// A label of the main repository, without the `@` or `@@` that some releases put before it.
pub fn plain(label: &str) -> &str {
    Some(label.trim_start_matches('@')).filter(|rest| rest.starts_with("//")).unwrap_or(label)
}
