//! Azure Pipelines' jobs: a matrix for each stage, since only whole jobs can depend on each other.

use common::{Error, Result, output};
use serde_json::json;

use crate::flat_matrix::{self, MatrixRow};
use crate::format::{Body, Content, Format};
use crate::jobs::{Group, Job, ReportJob};
use crate::pipeline::{ARTIFACT_DIR, HISTORY_DIR, Pipeline, RESTORED_DIR, within_limit};
use crate::system::{PLAN_JOB, System};
use crate::yaml::{Yaml, list, map, without_expressions};

pub const FORMATS: &[Format] = &[
    flat_matrix::format("azure", |pipeline| Ok(Body::Lines(check(pipeline, 0).map(|()| vec![matrix(pipeline)])?))),
    Format::new("azure-jobs", Content::Jobs, |pipeline| Ok(Body::Under("jobs", jobs(pipeline)?))),
];

pub const SYSTEM: System = System {
    name: "azure",
    sign: "azure-pipelines.yml",
    hosts: &["dev.azure.com", "visualstudio.com"],
    files: ["azure-pipelines.yml", "azure-pipelines.shardyard.yml"],
    how_to_start_the_second: "make a new pipeline of it",
    block: "azure-jobs --plan-job plan",
    indent: "  ",
    is_cache_trusted: true,
    around_block: |pipeline| (plan(pipeline).lines(), Vec::new()),
};

const MOST_JOBS: usize = 256;

/// Refuses what Azure would, with `others` jobs besides the shards', and a name that it would not take as text.
fn check(pipeline: &Pipeline, others: usize) -> Result<()> {
    within_limit(pipeline.jobs().count() + others, MOST_JOBS, "jobs in one of Azure's stages")?;
    let mut names =
        pipeline.groups.iter().filter_map(Group::label).chain(pipeline.default_agent).chain(pipeline.plan_job);
    let Some(name) = names.find(|name| name.contains("$(") || name.contains("$[")) else { return Ok(()) };
    let error = Error::bad_input(format!("Azure would expand {name:?}, and has no way to keep $( or $[ as text"));
    Err(error.hint("give the name itself"))
}

fn jobs(pipeline: &Pipeline) -> Result<Yaml> {
    check(pipeline, pipeline.reports.len() + 1)?;
    let stages = pipeline.groups.iter().map(|group| stage(pipeline, group));
    Ok(list(stages.chain(pipeline.reports.iter().map(|it| report(pipeline, it))).chain([learn(pipeline)?])))
}

/// The cache's task always saves too. So this job leaves it nothing, under a key that nothing restores.
fn plan(pipeline: &Pipeline) -> Yaml {
    let mut script = pipeline.plan_script(&format!("{HISTORY_DIR} --trusted"));
    script.push(format!("rm -rf {HISTORY_DIR}; mkdir {HISTORY_DIR}"));
    let publish = map! { "publish" => ARTIFACT_DIR, "artifact" => ARTIFACT_DIR };
    let steps = list([whole_checkout(), cache("shardyard-unused", None), bash(script), publish]);
    let job = map! { "job" => PLAN_JOB, "workspace" => workspace(pipeline), "steps" => steps };
    map! { "pool" => map! { "vmImage" => "ubuntu-latest" }, "jobs" => list([job]) }
}

/// A branch saves nothing, since it would go on reading its own copy while the trunk's grew.
fn learn(pipeline: &Pipeline) -> Result<Yaml> {
    let mut steps = [vec![whole_checkout()], fetch(pipeline, Some("*"))].concat();
    if pipeline.artifacts {
        let branches = pipeline.for_each_trunk(|name| format!("'refs/heads/{name}'"))?.join(", ");
        steps.push(cache(
            HISTORY_DIR,
            Some(format!("and(succeeded(), in(variables['Build.SourceBranch'], {branches}))")),
        ));
    }
    steps.push(bash(pipeline.learn_script(HISTORY_DIR)));
    Ok(map! {
        "job" => pipeline.learner.replace('-', "_"),
        "dependsOn" => needs(pipeline, &pipeline.all_groups()),
        "condition" => "always()",
        "continueOnError" => "true",
        "pool" => pipeline.learner_label().map(without_expressions),
        "workspace" => workspace(pipeline),
        "steps" => list(steps),
    })
}

/// Restores the newest history, and at the job's end saves the directory under a new key that has this `start`.
fn cache(start: &str, condition: Option<String>) -> Yaml {
    let key = format!(r#""{start}" | "$(Build.BuildId)" | "$(System.JobId)" | "$(System.JobAttempt)""#);
    let inputs = map! { "path" => HISTORY_DIR, "key" => key, "restoreKeys" => format!(r#""{HISTORY_DIR}""#) };
    map! { "task" => "Cache@2", "inputs" => inputs, "condition" => condition }
}

/// Baselines and suspects are found among earlier commits.
fn whole_checkout() -> Yaml {
    map! { "checkout" => "self", "fetchDepth" => "0" }
}

fn stage(pipeline: &Pipeline, group: &Group) -> Yaml {
    let row = |job: &Job| (job.id.clone(), map! { "shardCommand" => &*job.command });
    // An artifact cannot be published twice, and later attempts are laid over earlier ones.
    let upload = map! {
        "publish" => ARTIFACT_DIR,
        "artifact" => format!("{ARTIFACT_DIR}-$(System.JobAttempt)-{}-$(System.JobPositionInPhase)", group.id),
        "condition" => "always()",
    };
    let mut steps = fetch(pipeline, if group.gathers() { Some("*") } else { pipeline.plan_job.map(|_| "") });
    // Azure signals only the step's shell, so shard-plan takes its place.
    steps.push(bash(pipeline.script(["exec $(shardCommand)".to_owned()])));
    if pipeline.artifacts {
        steps.extend([map! { "bash" => format!("rm -rf {RESTORED_DIR}"), "condition" => "always()" }, upload]);
    }
    map! {
        "job" => &*group.id,
        "displayName" => &*group.name,
        "dependsOn" => needs(pipeline, &group.needs),
        "condition" => group.is_always().then_some("not(canceled())"),
        "pool" => pipeline.label(group).map(without_expressions),
        // Zero is as long as the pool allows; the default is an hour. The schema wants numbers as text.
        "timeoutInMinutes" => group.minutes.unwrap_or(0).to_string(),
        "workspace" => workspace(pipeline),
        "strategy" => map! { "matrix" => Yaml::Map(group.jobs.iter().map(row).collect()) },
        "steps" => list(steps),
    }
}

fn report(pipeline: &Pipeline, report: &ReportJob) -> Yaml {
    let file = format!("$AGENT_TEMPDIRECTORY/{}.md", report.id);
    // In two parts, so that a log that shows this script does not obey it.
    let upload = format!(r##"printf '#%s\n' "#vso[task.uploadsummary]{file}""##);
    let summary = |report: &str| vec![format!(r#"{report} --format markdown >"{file}""#), upload.clone()];
    let mut steps = [vec![whole_checkout()], fetch(pipeline, Some("*"))].concat();
    steps.push(bash(pipeline.report_script(report, summary)));
    let (dir, always) = (report.dir(), "always()");
    let results = map! { "testResultsFormat" => "JUnit", "testResultsFiles" => format!("{dir}/junit.xml"), "testRunTitle" => &**report.platform };
    let publish = [
        map! { "task" => "PublishTestResults@2", "inputs" => results, "condition" => always },
        map! { "publish" => &*dir, "artifact" => format!("{dir}-$(System.JobAttempt)"), "condition" => always },
    ];
    steps.extend(publish);
    map! {
        "job" => &*report.id,
        "displayName" => &*report.name,
        "dependsOn" => needs(pipeline, &report.needs),
        "condition" => "always()",
        "pool" => pipeline.report_label(report).map(without_expressions),
        "workspace" => workspace(pipeline),
        "steps" => list(steps),
    }
}

fn needs(pipeline: &Pipeline, groups: &[usize]) -> Yaml {
    list(
        pipeline
            .plan_job
            .map(without_expressions)
            .into_iter()
            .chain(pipeline.groups_at(groups).map(|it| it.id.clone())),
    )
}

/// An agent would keep an earlier build's artifacts.
fn workspace(pipeline: &Pipeline) -> Option<Yaml> {
    pipeline.artifacts.then(|| map! { "clean" => "all" })
}

/// The steps that lay artifacts over the build directory. `ending` is a pattern for the end of their names.
fn fetch(pipeline: &Pipeline, ending: Option<&str>) -> Vec<Yaml> {
    let Some(ending) = ending.filter(|_| pipeline.artifacts) else { return Vec::new() };
    let copy = format!(r#"cp -R "$PIPELINE_WORKSPACE"/{ARTIFACT_DIR}{ending}/. {ARTIFACT_DIR}"#);
    vec![
        map! { "download" => "current", "patterns" => format!("{ARTIFACT_DIR}{ending}/**") },
        bash(vec![format!("mkdir -p {ARTIFACT_DIR}"), copy]),
    ]
}

fn bash(script: Vec<String>) -> Yaml {
    map! { "bash" => without_expressions(&format!("set -e\n{}", script.join("\n"))) }
}

/// Each field becomes a variable in the job's environment, where a bare `PLATFORM` would steer many a Makefile.
fn matrix(pipeline: &Pipeline) -> String {
    let row = |row: MatrixRow| {
        let variables = json!({
            "shard": row.shard,
            "shardStage": row.stage,
            "shardPlatform": row.platform,
            "shardAgent": row.agent,
            "shardCommand": row.command,
        });
        format!(r#""{}":{}"#, row.id, output::json_line(&variables))
    };
    format!("{{{}}}", flat_matrix::rows(pipeline, "").into_iter().map(row).collect::<Vec<_>>().join(","))
}
