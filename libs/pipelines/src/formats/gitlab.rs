//! GitLab's jobs, as a child pipeline or as part of a file. They use only the built-in stages `test` and `.post`.

use common::{Error, Result};

use crate::format::{Body, Content, Format};
use crate::jobs::{Group, Job, ReportJob};
use crate::pipeline::{ARTIFACT_DIR, Pipeline, within_limit};
use crate::yaml::{Yaml, list, map};

pub const FORMATS: &[Format] = &[Format {
    check_file,
    ..Format::new("gitlab", Content::Jobs, |pipeline| Ok(Body::Lines(jobs(pipeline)?.lines())))
}];

const MOST_NEEDS: usize = 50;
const LABEL: &str = "SHARDYARD_CI_LABEL";
const PLAN_JOB: &str = "SHARDYARD_CI_PLAN_JOB";

/// Without `workflow`, a merge request's pipeline has only the jobs whose own rules ask for it, and would be green with
/// none of ours. An included file may have the key.
fn check_file(lines: &[&str]) -> Result<()> {
    let asks = |line: &&str| {
        let code = line.split('#').next().unwrap_or_default();
        code.contains("merge_request") || (code.contains("if:") && code.contains("CI_MERGE_REQUEST_"))
    };
    if !lines.iter().any(asks) || lines.iter().any(|line| line.starts_with("workflow:") || line.starts_with("include:"))
    {
        return Ok(());
    }
    Err(Error::bad_input("a job of this file runs for merge requests, whose pipelines would lack this block's jobs")
        .hint("say in `workflow: rules` which pipelines run"))
}

fn jobs(pipeline: &Pipeline) -> Result<Yaml> {
    let mut jobs = Vec::new();
    for (group, it) in pipeline.jobs() {
        jobs.push((it.name.clone(), job(pipeline, group, it)?));
    }
    // A pipeline with jobs in `.post` alone is not started, and its trigger fails.
    if jobs.is_empty() {
        let label = pipeline.reports.first().and_then(|report| pipeline.report_label(report));
        let idle = map! {
            "stage" => "test",
            "tags" => tags(label),
            "variables" => variables(pipeline, label),
            "script" => list(["echo nothing to run"]),
        };
        jobs.push(("nothing to run".to_owned(), idle));
    }
    jobs.extend(pipeline.reports.iter().map(|it| (it.name.clone(), report(pipeline, it))));
    // Without this, a job with no rules of its own is left out of a merge request's pipeline.
    let workflow = map! { "rules" => list([map! { "when" => "always" }]) };
    let workflow = (!pipeline.is_block).then(|| ("workflow".to_owned(), workflow));
    Ok(Yaml::Map(workflow.into_iter().chain(jobs).collect()))
}

fn job(pipeline: &Pipeline, group: &Group, job: &Job) -> Result<Yaml> {
    let needs = needs(pipeline, &group.needs);
    within_limit(needs.len(), MOST_NEEDS, "jobs for one of GitLab's jobs to wait for")?;
    Ok(map! {
        "stage" => "test",
        "needs" => list(needs),
        "when" => group.is_always().then_some("always"),
        "tags" => tags(pipeline.label(group)),
        "variables" => variables(pipeline, pipeline.label(group)),
        "timeout" => group.minutes.map(|minutes| format!("{minutes} minutes")),
        "script" => list(pipeline.script([job.command.clone()])),
        "artifacts" => pipeline.artifacts.then(|| map! { "when" => "always", "paths" => list([ARTIFACT_DIR]) }),
    })
}

fn report(pipeline: &Pipeline, report: &ReportJob) -> Yaml {
    let (dir, publish) = (report.dir(), |it: &str| vec![format!("{it} >/dev/null")]);
    let artifacts = map! {
        "when" => "always",
        // A merge request links to it.
        "expose_as" => &*report.id,
        "paths" => list([format!("{dir}/")]),
        "reports" => map! { "junit" => format!("{dir}/junit.xml") },
    };
    // Without `needs` it waits for every platform, which is later but as right.
    let needs = Some(needs(pipeline, &report.needs)).filter(|needs| needs.len() <= MOST_NEEDS);
    map! {
        "stage" => ".post",
        "needs" => needs.map(list),
        "when" => "always",
        "tags" => tags(pipeline.report_label(report)),
        "variables" => variables(pipeline, pipeline.report_label(report)),
        "script" => list(pipeline.report_script(report, publish)),
        "artifacts" => artifacts,
    }
}

fn needs(pipeline: &Pipeline, groups: &[usize]) -> Vec<Yaml> {
    let planner = |job: &str| match pipeline.parent {
        // The parent's job has ended, so only its artifacts are of interest.
        Some(parent) => pipeline.artifacts.then(|| map! { "pipeline" => parent, "job" => as_text(job, PLAN_JOB) }),
        None => Some(job.into()),
    };
    let shards = pipeline.jobs_at(groups).map(|job| Yaml::from(&*job.name));
    pipeline.plan_job.and_then(planner).into_iter().chain(shards).collect()
}

fn tags(label: Option<&str>) -> Yaml {
    list(label.map(|label| as_text(label, LABEL)))
}

/// In a tag and in another pipeline's job, GitLab expands `$NAME` and `%NAME%`, once, and knows no escape.
fn is_expanded(text: &str) -> bool {
    text.contains(['$', '%'])
}

fn as_text(text: &str, variable: &str) -> String {
    if is_expanded(text) { format!("${variable}") } else { text.to_owned() }
}

/// Those that [`as_text`] refers to.
fn variables(pipeline: &Pipeline, label: Option<&str>) -> Option<Yaml> {
    let raw = |(name, text): (&str, Option<&str>)| {
        Some((name.to_owned(), map! { "value" => text.filter(|text| is_expanded(text))?, "expand" => false }))
    };
    let variables: Vec<_> =
        [(LABEL, label), (PLAN_JOB, pipeline.parent.and(pipeline.plan_job))].into_iter().filter_map(raw).collect();
    Some(variables).filter(|it| !it.is_empty()).map(Yaml::Map)
}
