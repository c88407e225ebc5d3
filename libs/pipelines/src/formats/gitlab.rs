//! GitLab's jobs, as a child pipeline or as part of a file. They use only the built-in stages `test` and `.post`.

use common::{Error, Result};

use crate::format::{Body, Content, Format};
use crate::jobs::{Group, Job, ReportJob};
use crate::pipeline::{ARTIFACT_DIR, HISTORY_DIR, Pipeline, RESTORED_DIR, within_limit};
use crate::system::{self, System};
use crate::yaml::{Yaml, list, map};

pub const FORMATS: &[Format] = &[Format {
    check_file,
    ..Format::new("gitlab", Content::Jobs, |pipeline| Ok(Body::Lines(jobs(pipeline)?.lines())))
}];

pub const SYSTEM: System = System {
    name: "gitlab",
    sign: ".gitlab-ci.yml",
    hosts: &["gitlab"],
    files: [".gitlab-ci.yml", ".gitlab/shardyard.yml"],
    how_to_start_the_second: "list it under `include:` there; that file's `stages` must have `test`, and no job of its own may be \
        called `plan` or `learn`",
    block: "gitlab --plan-job plan",
    indent: "",
    is_cache_trusted: false,
    around_block: |pipeline| (plan(pipeline).lines(), Vec::new()),
};

const COPY_FOR_BRANCHES: &str = "shardyard-history-for-branches";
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
        let label = pipeline.learner_label();
        let idle = map! {
            "stage" => "test",
            "tags" => tags(label),
            "variables" => variables(pipeline, label, false),
            "script" => list(["echo nothing to run"]),
        };
        jobs.push(("nothing to run".to_owned(), idle));
    }
    jobs.extend(pipeline.reports.iter().map(|it| (it.name.clone(), report(pipeline, it))));
    jobs.push((pipeline.learner.clone(), learn(pipeline)?));
    // Without this, a job with no rules of its own is left out of a merge request's pipeline.
    let workflow = map! { "rules" => list([map! { "when" => "always" }]) };
    let workflow = (!pipeline.is_block).then(|| ("workflow".to_owned(), workflow));
    Ok(Yaml::Map(workflow.into_iter().chain(jobs).collect()))
}

fn job(pipeline: &Pipeline, group: &Group, job: &Job) -> Result<Yaml> {
    let needs = needs(pipeline, &group.needs);
    within_limit(needs.len(), MOST_NEEDS, "jobs for one of GitLab's jobs to wait for")?;
    let restored = format!("{RESTORED_DIR}/**/*");
    let results = map! { "when" => "always", "paths" => list([ARTIFACT_DIR]), "exclude" => list([restored]) };
    Ok(map! {
        "stage" => "test",
        "needs" => list(needs),
        "when" => group.is_always().then_some("always"),
        "tags" => tags(pipeline.label(group)),
        "variables" => variables(pipeline, pipeline.label(group), false),
        "timeout" => group.minutes.map(|minutes| format!("{minutes} minutes")),
        "script" => list(pipeline.script([job.command.clone()])),
        "artifacts" => pipeline.artifacts.then_some(results),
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
    map! {
        "stage" => ".post",
        "needs" => needs_of_last(pipeline, &report.needs),
        "when" => "always",
        "tags" => tags(pipeline.report_label(report)),
        "variables" => variables(pipeline, pipeline.report_label(report), true),
        "script" => list(pipeline.report_script(report, publish)),
        "artifacts" => artifacts,
    }
}

/// GitLab keeps each key twice: for protected branches, and for the others. No job reads with `unprotect`, so the trunk
/// never unpacks what a branch could have written.
fn cache(key: &str, policy: &str, is_for_branches: bool) -> Yaml {
    let unprotect = is_for_branches.then_some(true);
    map! { "key" => key, "paths" => list([HISTORY_DIR]), "policy" => policy, "unprotect" => unprotect }
}

fn plan(pipeline: &Pipeline) -> Yaml {
    let job = map! {
        "stage" => ".pre",
        "variables" => variables(pipeline, None, true),
        "cache" => list([HISTORY_DIR, COPY_FOR_BRANCHES].map(|key| cache(key, "pull", false))),
        "script" => list(pipeline.plan_script(HISTORY_DIR)),
        "artifacts" => map! { "paths" => list([ARTIFACT_DIR]) },
    };
    map! { system::PLAN_JOB => job }
}

/// With a cache, only the trunk has this job: on any other branch it would read or write the unprotected copy.
fn learn(pipeline: &Pipeline) -> Result<Yaml> {
    let on_trunk = || pipeline.for_each_trunk(|name| format!(r#"$CI_COMMIT_BRANCH == "{name}""#));
    let rule =
        pipeline.artifacts.then(on_trunk).transpose()?.map(|it| map! { "if" => it.join(" || "), "when" => "always" });
    let caches = [cache(HISTORY_DIR, "pull-push", false), cache(COPY_FOR_BRANCHES, "push", true)];
    Ok(map! {
        "stage" => ".post",
        "needs" => needs_of_last(pipeline, &pipeline.all_groups()),
        "when" => rule.is_none().then_some("always"),
        "rules" => list(rule),
        "allow_failure" => true,
        "resource_group" => pipeline.artifacts.then_some(HISTORY_DIR),
        "tags" => tags(pipeline.learner_label()),
        "variables" => variables(pipeline, pipeline.learner_label(), true),
        "cache" => pipeline.artifacts.then(|| list(caches)),
        "script" => list(pipeline.learn_script(HISTORY_DIR)),
    })
}

/// Without `needs`, a job of `.post` waits for every platform, which is later but as right.
fn needs_of_last(pipeline: &Pipeline, groups: &[usize]) -> Yaml {
    Some(needs(pipeline, groups)).filter(|needs| needs.len() <= MOST_NEEDS).map(list).into()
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

/// Those that [`as_text`] refers to. Baselines and suspects are found among earlier commits.
fn variables(pipeline: &Pipeline, label: Option<&str>, needs_commits: bool) -> Option<Yaml> {
    let raw = |(name, text): (&str, Option<&str>)| {
        Some((name.to_owned(), map! { "value" => text.filter(|text| is_expanded(text))?, "expand" => false }))
    };
    let mut variables: Vec<_> =
        [(LABEL, label), (PLAN_JOB, pipeline.parent.and(pipeline.plan_job))].into_iter().filter_map(raw).collect();
    variables.extend(needs_commits.then(|| ("GIT_DEPTH".to_owned(), "0".into())));
    Some(variables).filter(|it| !it.is_empty()).map(Yaml::Map)
}
