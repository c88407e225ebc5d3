//! What to generate. These are the options of `shard-plan matrix`, and also the words after a block's marker.

use std::path::PathBuf;

use argh::{ArgsInfo, FromArgs};
use common::names::Name;
use common::{Error, Result};
use plan::config::MOST_SHARDS;

use crate::format::Format;
use crate::formats;
use crate::pipeline::ARTIFACT_DIR;

/// Print the build's jobs for a CI system: from the plan, or from the configuration alone where there is none.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "matrix")]
pub struct Options {
    /// json (default), github, github-jobs, gitlab, jenkins, azure, azure-jobs, buildkite, markdown or sets
    #[argh(option, arg_name = "F", default = "formats::DEFAULT", from_str_fn(formats::named))]
    pub format: Format,
    /// only this platform; may be repeated
    #[argh(option, arg_name = "P")]
    pub platform: Vec<Name>,
    /// only the stages that match; may be repeated
    #[argh(option, arg_name = "GLOB")]
    pub stage: Vec<String>,
    /// only the stages of this set; may be repeated
    #[argh(option, arg_name = "NAME")]
    pub set: Vec<Name>,
    /// in place of fixed shards, this many agents of `work` for each kind of stage
    #[argh(option, arg_name = "N", from_str_fn(parse_agents))]
    pub agents: Option<u32>,
    /// the label for reports, and for stages that name no agent
    #[argh(option, arg_name = "LABEL")]
    pub default_agent: Option<String>,
    /// the job of yours that runs `make`, for which all others wait
    #[argh(option, arg_name = "JOB")]
    pub plan_job: Option<String>,
    /// let ./shardyard-build travel as an artifact, for machines that share no storage
    #[argh(switch)]
    pub artifacts: bool,
    /// a shell file that each job sources first, with the argument tests or report
    #[argh(option, arg_name = "FILE")]
    pub setup: Option<String>,
    /// on GitHub, let any number of builds wait for their turn to learn; act and actionlint refuse that
    #[argh(switch)]
    pub queue: bool,
    /// ignore any plan
    #[argh(switch)]
    pub from_config: bool,
    /// the configuration (default shardyard.toml)
    #[argh(option, arg_name = "FILE")]
    pub config: Option<PathBuf>,
    /// the build's directory; the jobs are given it too
    #[argh(option, arg_name = "DIR")]
    pub build_dir: Option<String>,
}

fn parse_agents(text: &str) -> Result<u32, String> {
    text.parse().ok().filter(|n| (1..=MOST_SHARDS).contains(n)).ok_or(format!("give a number from 1 to {MOST_SHARDS}"))
}

impl Options {
    /// The build directory, where the jobs could not work it out for themselves.
    pub fn named_dir(&self) -> Result<Option<&str>> {
        match (self.artifacts, self.build_dir.as_deref()) {
            (true, _) if self.agents.is_some() => {
                Err(Error::usage("agents need a directory that they share, so --agents cannot go with --artifacts"))
            }
            (true, Some(dir)) if dir != ARTIFACT_DIR => {
                Err(Error::usage(format!("--artifacts carries ./{ARTIFACT_DIR}, so it cannot go with --build-dir")))
            }
            (true, _) => Ok(Some(ARTIFACT_DIR)),
            (false, dir) => Ok(dir),
        }
    }
}
