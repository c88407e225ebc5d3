//! `shard-plan matrix`: the jobs of a build, in a CI system's own words.

mod azure;
mod buildkite;
mod github;
mod gitlab;
mod jenkins;
mod jobs;
mod legs;
mod markdown;
mod pipeline;
mod render;
mod yaml;

use std::collections::BTreeSet;
use std::path::PathBuf;

use argh::{ArgsInfo, FromArgs};
use common::names::Name;
use common::{Error, Exit, Result, output, settings};
use plan::config::{self, MOST_SHARDS};
use results::verdict::{self, Status};
use store::builds::BuildDir;

use crate::configuration;
pub use pipeline::Edition;
use pipeline::TRAVELLING;
use render::Planned;
pub use render::{Format, Rendered, of_config};
pub use yaml::without_expressions;

/// Print the build's jobs for a CI system: from the plan, or from the configuration alone where there is none.
#[derive(FromArgs, ArgsInfo)]
#[argh(subcommand, name = "matrix")]
pub struct Args {
    /// json (default), github, github-jobs, gitlab, jenkins, azure, azure-jobs, buildkite, markdown or sets
    #[argh(option, arg_name = "F", default = "Format::Json")]
    pub format: Format,
    /// only this platform; may be repeated
    #[argh(option, arg_name = "P")]
    platform: Vec<Name>,
    /// only the stages that match; may be repeated
    #[argh(option, arg_name = "GLOB")]
    stage: Vec<String>,
    /// only the stages of this set; may be repeated
    #[argh(option, arg_name = "NAME")]
    set: Vec<Name>,
    /// in place of fixed shards, this many agents of `work` for each kind of stage
    #[argh(option, arg_name = "N", from_str_fn(parse_agents))]
    agents: Option<u32>,
    /// the label for reports, and for stages that name no agent
    #[argh(option, arg_name = "LABEL")]
    default_agent: Option<String>,
    /// the job of yours that runs `make`, for which all others wait
    #[argh(option, arg_name = "JOB")]
    plan_job: Option<String>,
    /// let ./shardyard-build travel as an artifact, for machines that share no storage
    #[argh(switch)]
    artifacts: bool,
    /// ignore any plan
    #[argh(switch)]
    from_config: bool,
    /// the configuration (default shardyard.toml)
    #[argh(option, arg_name = "FILE")]
    pub config: Option<PathBuf>,
    /// the build's directory; the jobs are given it too
    #[argh(option, arg_name = "DIR")]
    build_dir: Option<String>,
}

fn parse_agents(text: &str) -> Result<u32, String> {
    text.parse().ok().filter(|n| (1..=MOST_SHARDS).contains(n)).ok_or(format!("give a number from 1 to {MOST_SHARDS}"))
}

impl Args {
    /// The build directory, where the jobs could not work it out for themselves.
    fn named_dir(&self) -> Result<Option<&str>> {
        match (self.artifacts, self.build_dir.as_deref()) {
            (true, _) if self.agents.is_some() => {
                Err(Error::usage("agents need a directory that they share, so --agents cannot go with --artifacts"))
            }
            (true, Some(dir)) if dir != TRAVELLING => {
                Err(Error::usage(format!("--artifacts carries ./{TRAVELLING}, so it cannot go with --build-dir")))
            }
            (true, _) => Ok(Some(TRAVELLING)),
            (false, dir) => Ok(dir),
        }
    }
}

pub fn run(args: Args) -> Result<Exit> {
    let rendered = if args.from_config || args.format == Format::Sets { None } else { from_plan(&args)? };
    let rendered = rendered
        .map_or_else(|| of_config(&args, configuration::load(args.config.as_deref())?, Edition::Current), Ok)?;
    rendered.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    output::print(&(rendered.lines(true).join("\n") + "\n")).map(|()| Exit::Done)
}

/// `None` if the configuration is to stand in for a plan.
fn from_plan(args: &Args) -> Result<Option<Rendered>> {
    let dir = BuildDir::current_or_local(args.named_dir()?.map(PathBuf::from));
    let plans = dir.plans()?;
    let is_missing = plans.is_empty() || dir.other_build(&plans).is_some();
    if is_missing && (args.config.is_some() || std::path::Path::new(config::FILE_NAME).exists()) {
        log::info!("this build has no plan in {:?}; going by the configuration alone", dir.path());
        return Ok(None);
    }
    let plans = if is_missing { dir.required_plans()? } else { plans };
    if dir.is_local() && args.format.has_jobs() {
        log::warn!("other machines do not see {:?}: set SHARDYARD_ROOT, or add --artifacts", dir.path());
    }
    let reruns = dir.reruns()?;
    let passed = if reruns.is_empty() { BTreeSet::new() } else { passed_shards(&dir)? };
    let config = (!args.set.is_empty()).then(|| configuration::load(args.config.as_deref())).transpose()?;
    let parent = settings::var("CI_PIPELINE_ID");
    let planned = Planned { plans: &plans, reruns: &reruns, passed, config, parent: parent.as_deref() };
    render::of_plans(args, &planned).map(Some)
}

fn passed_shards(dir: &BuildDir) -> Result<BTreeSet<String>> {
    let facts = dir.facts()?;
    let passed = verdict::judge(&facts)?.shards.into_iter().filter(|shard| shard.status == Status::Passed);
    Ok(passed.map(|shard| shard.name.to_owned()).collect())
}
