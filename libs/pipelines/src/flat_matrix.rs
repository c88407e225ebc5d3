//! All jobs as one matrix, for a pipeline whose jobs are written by hand.

use serde::Serialize;

use crate::format::{Body, Content, Format};
use crate::jobs::{Group, Job};
use crate::pipeline::Pipeline;
use crate::yaml::without_expressions;

pub const fn format(name: &'static str, write: fn(&Pipeline) -> common::Result<Body>) -> Format {
    // In the file itself, unlike in a job's output, the CI system would evaluate expressions.
    let in_block = |lines: Vec<String>| lines.iter().map(|line| without_expressions(line)).collect();
    Format { in_block, ..Format::new(name, Content::FlatMatrix, write) }
}

/// Only text, and never null, so that an expression can use any field.
#[derive(Default, Serialize)]
pub struct MatrixRow {
    #[serde(skip)]
    pub id: String,
    pub name: String,
    pub shard: String,
    pub stage: String,
    pub platform: String,
    pub agent: String,
    pub command: String,
}

/// Never none: GitHub fails on an empty matrix, and Azure runs one job with no variables.
pub fn rows(pipeline: &Pipeline, unlabelled: &str) -> Vec<MatrixRow> {
    let row = |(group, job): (&Group, &Job)| MatrixRow {
        id: job.id.clone(),
        name: job.name.clone(),
        shard: job.shard.clone().unwrap_or_default(),
        stage: group.name.clone(),
        platform: group.platform().to_string(),
        agent: group.label().or(pipeline.default_agent).unwrap_or(unlabelled).to_owned(),
        command: job.command.clone(),
    };
    let idle = MatrixRow {
        id: "nothing_to_run".to_owned(),
        name: "nothing to run".to_owned(),
        shard: pipeline.empty_shard.unwrap_or_default().to_owned(),
        agent: pipeline.default_agent.unwrap_or(unlabelled).to_owned(),
        command: "true".to_owned(),
        ..MatrixRow::default()
    };
    if pipeline.groups.is_empty() { vec![idle] } else { pipeline.jobs().map(row).collect() }
}
