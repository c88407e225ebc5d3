//! The formats that are one line of JSON, for a pipeline whose jobs are written by hand.

use common::{Result, output};
use serde::Serialize;
use serde_json::json;

use super::github;
use super::pipeline::{Pipeline, within_limit};

/// Only text, and never null, so that an expression can use any field.
#[derive(Default, Serialize)]
struct Leg {
    #[serde(skip)]
    id: String,
    name: String,
    shard: String,
    stage: String,
    platform: String,
    agent: String,
    needs: String,
    command: String,
}

/// Never none: GitHub fails on an empty matrix, and Azure runs one job with no variables.
fn legs(pipeline: &Pipeline, unlabelled: &str) -> Vec<Leg> {
    let leg = |(group, job): (&super::jobs::Group, &super::jobs::Job)| Leg {
        id: job.id.clone(),
        name: job.name.clone(),
        shard: job.shard.clone().unwrap_or_default(),
        stage: group.name.clone(),
        platform: group.platform().to_string(),
        agent: group.label().or(pipeline.default_agent).unwrap_or(unlabelled).to_owned(),
        needs: pipeline.groups_at(&group.needs).map(|need| &*need.name).collect::<Vec<_>>().join(" "),
        command: job.command.clone(),
    };
    let idle = Leg {
        id: "nothing_to_run".to_owned(),
        name: "nothing to run".to_owned(),
        shard: pipeline.empty_shard.unwrap_or_default().to_owned(),
        agent: pipeline.default_agent.unwrap_or(unlabelled).to_owned(),
        command: "true".to_owned(),
        ..Leg::default()
    };
    if pipeline.groups.is_empty() { vec![idle] } else { pipeline.jobs().map(leg).collect() }
}

pub fn github(pipeline: &Pipeline) -> Result<String> {
    let legs = legs(pipeline, github::UNLABELLED);
    within_limit(legs.len(), github::MOST_LEGS, "jobs in one of GitHub's matrices")?;
    Ok(format!(r#"{{"include":{}}}"#, output::json_line(&legs)))
}

/// Each field becomes a variable in the job's environment, where a bare `PLATFORM` would steer many a Makefile.
pub fn azure(pipeline: &Pipeline) -> String {
    let leg = |leg: Leg| {
        let variables = json!({
            "shard": leg.shard,
            "shardStage": leg.stage,
            "shardPlatform": leg.platform,
            "shardAgent": leg.agent,
            "shardNeeds": leg.needs,
            "shardCommand": leg.command,
        });
        format!(r#""{}":{}"#, leg.id, output::json_line(&variables))
    };
    format!("{{{}}}", legs(pipeline, "").into_iter().map(leg).collect::<Vec<_>>().join(","))
}

pub fn plain(pipeline: &Pipeline) -> String {
    let jobs = pipeline.jobs().map(|(group, job)| {
        json!({
            "name": job.name,
            "shard": job.shard,
            "stages": group.stages.iter().map(|stage| &stage.name).collect::<Vec<_>>(),
            "platform": group.platform(),
            "agent": pipeline.label(group),
            "needs": pipeline.jobs_at(&group.needs).map(|need| &need.name).collect::<Vec<_>>(),
            "command": job.command,
            "workers": group.stages.iter().map(|stage| stage.workers).max(),
            "tests": job.load.map(|load| load.tests),
            "seconds": job.load.map(|load| load.seconds),
        })
    });
    let platforms: Vec<_> = pipeline.reports.iter().map(|report| report.platform).collect();
    output::json_line(&json!({ "jobs": jobs.collect::<Vec<_>>(), "platforms": platforms }))
}
