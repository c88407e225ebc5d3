//! How Bazel spells its program, options and labels.

use std::ffi::OsString;

/// The reason by which a plan names the targets that `bazel test` builds although no test needs them.
pub const ONLY_BUILT: &str = "it is no test, and no test needs it; it is built with the stage's first test";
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
