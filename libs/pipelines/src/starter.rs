//! A whole file for a CI system, as `shard-plan init` writes it: a job that plans, and a generated block.

use common::Result;
use plan::config::Config;

pub use crate::formats::SYSTEMS;
use crate::pipeline::Pipeline;
pub use crate::system::System;
use crate::{blocks, drift};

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
