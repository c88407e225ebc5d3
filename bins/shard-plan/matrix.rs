//! `shard-plan matrix`: the jobs of a build, in a CI system's own words.

use std::collections::BTreeSet;
use std::path::PathBuf;

use common::{Exit, Result, output, settings};
pub use pipelines::Options as Args;
use pipelines::{Planned, Rendered, of_config, of_plans};
use plan::config;
use results::verdict::{self, Status};
use store::builds::BuildDir;

use crate::configuration;

pub fn run(args: Args) -> Result<Exit> {
    let rendered = if args.from_config || !args.format.reads_plans() { None } else { from_plan(&args)? };
    let rendered = rendered.map_or_else(|| of_config(&args, configuration::load(args.config.as_deref())?), Ok)?;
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
    of_plans(args, &planned).map(Some)
}

fn passed_shards(dir: &BuildDir) -> Result<BTreeSet<String>> {
    let facts = dir.facts()?;
    let passed = verdict::judge(&facts)?.shards.into_iter().filter(|shard| shard.status == Status::Passed);
    Ok(passed.map(|shard| shard.name.to_owned()).collect())
}
