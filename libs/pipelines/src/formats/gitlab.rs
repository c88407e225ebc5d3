//! GitLab's jobs, as a child pipeline or as part of a file. They use only the built-in stages `test` and `.post`.

use common::Result;

use crate::format::{Body, Content, Format};
use crate::jobs::{Group, Job, ReportJob};
use crate::pipeline::{ARTIFACT_DIR, Pipeline, within_limit};
use crate::yaml::{Yaml, list, map};

pub const FORMATS: &[Format] =
    &[Format::new("gitlab", Content::Jobs, |pipeline| Ok(Body::Lines(jobs(pipeline)?.lines())))];

const MOST_NEEDS: usize = 50;

fn jobs(pipeline: &Pipeline) -> Result<Yaml> {
    let mut jobs = Vec::new();
    for (group, it) in pipeline.jobs() {
        jobs.push((it.name.clone(), job(pipeline, group, it)?));
    }
    // A pipeline with jobs in `.post` alone is not started, and its trigger fails.
    if jobs.is_empty() {
        let tags = tags(pipeline.reports.first().and_then(|report| pipeline.report_label(report)));
        let idle = map! { "stage" => "test", "tags" => tags, "script" => list(["echo nothing to run"]) };
        jobs.push(("nothing to run".to_owned(), idle));
    }
    jobs.extend(pipeline.reports.iter().map(|it| (it.name.clone(), report(pipeline, it))));
    Ok(Yaml::Map(jobs))
}

fn job(pipeline: &Pipeline, group: &Group, job: &Job) -> Result<Yaml> {
    let needs = needs(pipeline, &group.needs);
    within_limit(needs.len(), MOST_NEEDS, "jobs for one of GitLab's jobs to wait for")?;
    Ok(map! {
        "stage" => "test",
        "needs" => list(needs),
        "tags" => tags(pipeline.label(group)),
        "timeout" => group.minutes.map(|minutes| format!("{minutes} minutes")),
        "script" => list(pipeline.script([job.command.clone()])),
        "artifacts" => pipeline.artifacts.then(|| map! { "when" => "always", "paths" => list([ARTIFACT_DIR]) }),
    })
}

fn report(pipeline: &Pipeline, report: &ReportJob) -> Yaml {
    let file = format!("{}.xml", report.id);
    let junit = |report: &str| vec![format!("{report} --format junit >{file}")];
    // Without `needs` it waits for every platform, which is later but as right.
    let needs = Some(needs(pipeline, &report.needs)).filter(|needs| needs.len() <= MOST_NEEDS);
    map! {
        "stage" => ".post",
        "needs" => needs.map(list),
        "when" => "always",
        "tags" => tags(pipeline.report_label(report)),
        "script" => list(pipeline.report_script(report.platform, junit)),
        "artifacts" => map! { "when" => "always", "reports" => map! { "junit" => &*file } },
    }
}

fn needs(pipeline: &Pipeline, groups: &[usize]) -> Vec<Yaml> {
    let planner = |job: &str| match pipeline.parent {
        // The parent's job has ended, so only its artifacts are of interest.
        Some(parent) => pipeline.artifacts.then(|| map! { "pipeline" => parent, "job" => job }),
        None => Some(job.into()),
    };
    let shards = pipeline.jobs_at(groups).map(|job| Yaml::from(&*job.name));
    pipeline.plan_job.and_then(planner).into_iter().chain(shards).collect()
}

fn tags(label: Option<&str>) -> Yaml {
    list(label.map(|label| label.replace('$', "$$")))
}
