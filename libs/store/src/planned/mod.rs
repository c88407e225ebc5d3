//! What packages and `prune` know of a planned build: its mark, the heads of its plans, a record of its progress, and
//! who made the files that it reused. None of it needs [`crate::builds`], which reads results and works out verdicts.

pub mod heads;
pub mod makers;
pub mod mark;
pub mod progress;

/// In a build's directory, with a file for each platform.
pub(crate) const PLANS: &str = "plans";
