//! From plans or a configuration, and the command line, to one format's text.

use std::collections::BTreeSet;

use common::{Error, Result};
use plan::config::{self, Config, Narrowing, Recipe, Shards};
use plan::{Plan, Rerun, select};

use crate::format::{Body, Content, Format};
use crate::jobs::{self, JobStage, Jobs, Load, Shard};
use crate::options::Options;
use crate::pipeline::Pipeline;
use crate::yaml::{Yaml, map};

pub struct Rendered {
    body: Body,
    pub warnings: Vec<String>,
}

impl Rendered {
    /// The key under which the lines belong, if there is one.
    pub fn key(&self) -> Option<&'static str> {
        if let Body::Under(key, _) = self.body { Some(key) } else { None }
    }

    pub fn lines(self, with_key: bool) -> Vec<String> {
        match self.body {
            Body::Lines(lines) => lines,
            Body::Under(key, yaml) if with_key => map! { key => yaml }.lines(),
            Body::Under(_, yaml) => yaml.lines(),
        }
    }
}

pub struct Planned<'a> {
    pub plans: &'a [Plan],
    pub reruns: &'a [Rerun],
    /// The shards that a rerun leaves alone.
    pub passed: BTreeSet<String>,
    /// Only `--set` needs it.
    pub config: Option<Config>,
    /// The GitLab pipeline that we run in.
    pub parent: Option<&'a str>,
}

impl Options {
    fn narrowing(&self) -> Narrowing {
        Narrowing { platforms: self.platform.clone(), stages: self.stage.clone() }
    }

    pub(crate) fn pipeline<'a>(&'a self, stages: &[JobStage<'a>], is_planned: bool) -> Result<Pipeline<'a>> {
        let Jobs { groups, reports } =
            jobs::arrange(stages, self.agents, if is_planned { "" } else { " --if-planned" });
        Ok(Pipeline {
            commit: None,
            groups,
            reports,
            is_planned,
            is_block: false,
            empty_shard: None,
            variables: self.named_dir()?.map(|dir| ("SHARDYARD_BUILD_DIR", dir.to_owned())).into_iter().collect(),
            prepare: None,
            setup: self.setup.as_deref(),
            trunk: None,
            // Two blocks of one file differ in their platforms.
            learner: self.platform.iter().fold("learn".to_owned(), |id, it| format!("{id}_{}", it.replace('.', "_"))),
            queues: self.queue,
            default_agent: self.default_agent.as_deref(),
            plan_job: self.plan_job.as_deref(),
            parent: None,
            artifacts: self.artifacts,
        })
    }
}

pub fn of_config(options: &Options, config: Config) -> Result<Rendered> {
    of_config_in(options, config, false)
}

pub(crate) fn of_config_in(options: &Options, mut config: Config, is_block: bool) -> Result<Rendered> {
    config.ensure_stage(&options.platform);
    let is_shown = select::choose(&config, &options.set, &options.narrowing())?.planned;
    let shown: Vec<&config::StageConfig> =
        config.stages.iter().zip(&is_shown).filter(|it| *it.1).map(|it| it.0).collect();
    if let Some(describe) = options.format.describe_stages {
        return Ok(Rendered { body: Body::Lines(describe(&shown)), warnings: Vec::new() });
    }
    let stages: Vec<JobStage> = config.stages.iter().zip(is_shown).map(configured).collect();
    let (prepare, trunk) = (config.prepare.as_deref(), config.trunk.as_deref());
    let pipeline = Pipeline { is_block, prepare, trunk, ..options.pipeline(&stages, false)? };
    let mut rendered = render(options.format, &pipeline)?;
    for stage in shown.iter().filter(|stage| stage.shards == Some(Shards::Auto) && options.agents.is_none()) {
        let name = &stage.recipe.name;
        rendered.warnings.push(format!("only a plan counts the shards of {name}, so it gets one agent; see --agents"));
    }
    Ok(rendered)
}

fn configured((stage, is_shown): (&config::StageConfig, bool)) -> JobStage<'_> {
    let count = match stage.shards {
        Some(Shards::Auto) => None,
        Some(Shards::Fixed(count)) => Some(count as usize),
        None => Some(1),
    };
    let shard = |index| Shard { name: stage.recipe.shard_name(index), load: None };
    JobStage { recipe: &stage.recipe, is_shown, shards: count.map(|count| (0..count).map(shard).collect()) }
}

pub fn of_plans(options: &Options, planned: &Planned) -> Result<Rendered> {
    let all: Vec<&plan::Stage> = plan::stages_of(planned.plans).into_iter().map(|(_, stage)| stage).collect();
    let mut is_shown = options.narrowing().apply(&all.iter().map(|stage| &stage.recipe).collect::<Vec<&Recipe>>())?;
    if let Some(config) = &planned.config {
        let selected = select::choose(config, &options.set, &Narrowing::default())?.selected;
        let names: Vec<_> = config.stages.iter().zip(selected).filter(|it| it.1).map(|it| &it.0.recipe.name).collect();
        is_shown.iter_mut().zip(&all).for_each(|(is_shown, stage)| *is_shown &= names.contains(&&stage.recipe.name));
        if !is_shown.contains(&true) {
            return Err(Error::usage("the plan has no stage of that set").hint("give `make` the same --set"));
        }
    }
    let stages: Vec<JobStage> = (all.iter().zip(is_shown))
        .map(|(stage, is_shown)| JobStage { recipe: &stage.recipe, is_shown, shards: Some(waiting(stage, planned)) })
        .collect();

    let mut pipeline = options.pipeline(&stages, true)?;
    let of_tests = all.iter().filter(|stage| stage.recipe.step.is_none()).flat_map(|stage| &stage.shards);
    pipeline.empty_shard = of_tests.into_iter().find(|shard| shard.tests.is_empty()).map(|shard| &*shard.name);
    pipeline.prepare = planned.plans[0].prepare.as_deref();
    pipeline.trunk = planned.plans[0].trunk.as_deref();
    let revision = planned.plans.iter().map(|plan| &plan.revision).find(|it| it.commit.is_some());
    pipeline.commit = revision.filter(|it| !it.is_stated).and_then(|it| it.commit.as_deref());
    pipeline.parent = planned.parent;
    // A child pipeline has a number of its own.
    if let Some(id) = &planned.plans[0].build {
        pipeline.variables.extend([("SHARDYARD_JOB", id.job.clone()), ("SHARDYARD_BUILD", id.build.clone())]);
    }
    render(options.format, &pipeline)
}

/// The shards of `stage` that have something to run.
fn waiting(stage: &plan::Stage, planned: &Planned) -> Vec<Shard> {
    let has_work = |shard: &&plan::Shard| {
        (stage.recipe.step.is_some() || !shard.tests.is_empty()) && !planned.passed.contains(&shard.name)
    };
    let shard = |shard: &plan::Shard| {
        let again = planned.reruns.iter().filter_map(|rerun| Some((rerun.round, rerun.shards.get(&shard.name)?))).max();
        let load = match again.filter(|_| !shard.tests.is_empty()) {
            None => Load { tests: shard.tests.len(), seconds: plan::seconds(shard.micros) },
            Some((_, places)) => {
                let times = || places.iter().filter_map(|&at| shard.tests.get(at as usize)).map(|test| test.micros);
                let shared = times().sum::<u64>() / u64::from(stage.recipe.workers.max(1));
                Load { tests: places.len(), seconds: plan::seconds(times().fold(shared, u64::max)) }
            }
        };
        Shard { name: shard.name.clone(), load: Some(load) }
    };
    stage.shards.iter().filter(has_work).map(shard).collect()
}

fn render(format: Format, pipeline: &Pipeline) -> Result<Rendered> {
    let is_flat = format.content == Content::FlatMatrix;
    if let Some(group) = pipeline.groups.iter().find(|group| is_flat && !group.needs.is_empty()) {
        let (name, need) = (&group.name, &pipeline.groups[group.needs[0]].name);
        return Err(Error::bad_input(format!("one matrix starts all at once, but {name} needs {need}"))
            .hint("give each stage a matrix with --stage, or use the format github-jobs or azure-jobs"));
    }
    Ok(Rendered { body: (format.write)(pipeline)?, warnings: Vec::new() })
}
