//! What a CI system's module says for `shard-plan init`.

use crate::pipeline::Pipeline;

/// What a [`System::block`] calls the job that plans.
pub(crate) const PLAN_JOB: &str = "plan";

/// The lines before the block, and after it.
type Around = (Vec<String>, Vec<String>);

#[derive(Clone, Copy)]
pub struct System {
    /// The value of `--ci`.
    pub name: &'static str,
    /// A path that a project has if it uses the system.
    pub sign: &'static str,
    /// Parts of the host's name in a remote that the system serves.
    pub hosts: &'static [&'static str],
    /// The usual file, and a second for a project that has that.
    pub files: [&'static str; 2],
    pub how_to_start_the_second: &'static str,
    /// Whether no other branch can write the history that the trunk reads.
    pub is_cache_trusted: bool,
    /// The format, and the options that are the system's own.
    pub(crate) block: &'static str,
    pub(crate) indent: &'static str,
    pub(crate) around_block: fn(&Pipeline) -> Around,
}
