//! A whole file for a CI system, as `shard-plan init` writes it: a job that plans, and a generated block.

use common::Result;
use plan::config::Config;

pub use crate::formats::SYSTEMS;
use crate::pipeline::Pipeline;
use crate::{blocks, drift};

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

impl System {
    /// The text of `file`, whose jobs source `setup`; and any warnings.
    pub fn pipeline(&self, file: &str, config: &Config, setup: &str) -> Result<(String, Vec<String>)> {
        let words = format!("{} --artifacts --setup {setup}", self.block);
        let options = blocks::options(&words)?;
        let (prepare, trunk) = (config.prepare.as_deref(), config.trunk.as_deref());
        let (before, after) = (self.around_block)(&Pipeline { prepare, trunk, ..options.pipeline(&[], false)? });
        let markers = blocks::markers(options.format.comment, &words).map(|line| format!("{}{line}", self.indent));
        let text = [before, markers.into(), after].concat().join("\n") + "\n";
        let drift::Drift { fixed, errors, warnings, .. } = drift::compare(&text, file, Some(config));
        errors.into_iter().next().map_or(Ok((fixed, warnings)), Err)
    }
}
