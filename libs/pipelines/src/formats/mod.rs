//! The table of formats, with a module for each CI system.

mod azure;
mod buildkite;
mod github;
mod gitlab;
mod jenkins;
mod json;
mod markdown;
mod sets;

use crate::format::Format;
use crate::system::System;

/// In the order in which an error lists them.
const TABLE: &[&[Format]] = &[
    json::FORMATS,
    github::FORMATS,
    gitlab::FORMATS,
    jenkins::FORMATS,
    azure::FORMATS,
    buildkite::FORMATS,
    markdown::FORMATS,
    sets::FORMATS,
];

/// Those for which `shard-plan init` writes a pipeline.
pub const SYSTEMS: [System; 5] = [github::SYSTEM, gitlab::SYSTEM, jenkins::SYSTEM, azure::SYSTEM, buildkite::SYSTEM];

pub const DEFAULT: Format = json::FORMATS[0];

pub fn named(name: &str) -> Result<Format, String> {
    let choices: Vec<_> = TABLE.iter().copied().flatten().map(|format| (format.name, *format)).collect();
    common::names::choose(name, &choices)
}
