//! What packages and `prune` know of a planned build: its mark, the heads of its plans, and a record of its progress.
//! None of it needs [`crate::builds`], which reads results and works out verdicts.

pub mod heads;
pub mod mark;
pub mod progress;

/// In a build's directory, with a file for each platform.
pub(crate) const PLANS: &str = "plans";
