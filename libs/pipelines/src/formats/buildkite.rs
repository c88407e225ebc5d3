//! Buildkite's steps, for `buildkite-agent pipeline upload`, which expands variables in them.

use common::{Result, escape};

use crate::format::{Body, Content, Format};
use crate::jobs::{Group, Job, ReportJob};
use crate::pipeline::{ARTIFACT_DIR, Pipeline, RESTORED_DIR, within_limit};
use crate::system::{PLAN_JOB, System};
use crate::yaml::{Yaml, list, map};

pub const FORMATS: &[Format] =
    &[Format::new("buildkite", Content::Jobs, |pipeline| Ok(Body::Under("steps", steps(pipeline)?)))];

pub const SYSTEM: System = System {
    name: "buildkite",
    sign: ".buildkite",
    hosts: &[],
    files: [".buildkite/pipeline.yml", ".buildkite/shardyard.yml"],
    how_to_start_the_second: "give it to `buildkite-agent pipeline upload`",
    block: "buildkite --plan-job plan",
    indent: "  ",
    is_cache_trusted: false,
    around_block: |pipeline| (plan(pipeline).lines(), Vec::new()),
};

/// Shell text. Buildkite has no cache.
const HISTORY_ON_THE_AGENT: &str = r#""$HOME/.cache/shardyard-history/$BUILDKITE_PIPELINE_SLUG""#;
const MOST_STEPS: usize = 500;

fn steps(pipeline: &Pipeline) -> Result<Yaml> {
    within_limit(pipeline.jobs().count() + pipeline.reports.len() + 1, MOST_STEPS, "jobs in one upload to Buildkite")?;
    let jobs = pipeline.jobs().map(|(group, job)| step(pipeline, group, job));
    Ok(list(jobs.chain(pipeline.reports.iter().map(|it| report(pipeline, it))).chain([learn(pipeline)])))
}

fn plan(pipeline: &Pipeline) -> Yaml {
    let step = map! {
        "label" => PLAN_JOB,
        "key" => PLAN_JOB,
        "command" => command(pipeline, [], pipeline.plan_script(HISTORY_ON_THE_AGENT)),
        "artifact_paths" => format!("{ARTIFACT_DIR}/**/*"),
    };
    map! { "steps" => list([step]) }
}

fn learn(pipeline: &Pipeline) -> Yaml {
    let groups = pipeline.all_groups();
    map! {
        "label" => &*pipeline.learner,
        "key" => &*pipeline.learner,
        "depends_on" => depends_on(pipeline, &groups),
        "allow_dependency_failure" => true,
        "soft_fail" => true,
        "agents" => pipeline.learner_label().map(agents),
        "command" => command(pipeline, needs(pipeline, &groups), pipeline.learn_script(HISTORY_ON_THE_AGENT)),
    }
}

fn step(pipeline: &Pipeline, group: &Group, job: &Job) -> Yaml {
    let tidy = pipeline.artifacts.then(|| format!("trap 'rm -rf {RESTORED_DIR}' EXIT"));
    let script = pipeline.script(tidy.into_iter().chain([job.command.clone()]));
    map! {
        "label" => &*job.name,
        "key" => &*job.id,
        "depends_on" => depends_on(pipeline, &group.needs),
        "allow_dependency_failure" => group.is_always().then_some(true),
        "agents" => pipeline.label(group).map(agents),
        "command" => command(pipeline, needs(pipeline, if group.gathers() { &group.needs } else { &[] }), script),
        "artifact_paths" => pipeline.artifacts.then(|| format!("{ARTIFACT_DIR}/**/*")),
    }
}

fn report(pipeline: &Pipeline, report: &ReportJob) -> Yaml {
    let annotate =
        |it: &str| vec![format!("{it} --format markdown | buildkite-agent annotate --context {}", report.id)];
    let script = pipeline.report_script(report, annotate);
    map! {
        "label" => &*report.name,
        "key" => &*report.id,
        "depends_on" => depends_on(pipeline, &report.needs),
        "allow_dependency_failure" => true,
        "agents" => pipeline.report_label(report).map(agents),
        "command" => command(pipeline, needs(pipeline, &report.needs), script),
        "artifact_paths" => format!("{}/**/*", report.dir()),
    }
}

fn needs<'p>(pipeline: &'p Pipeline, groups: &'p [usize]) -> impl Iterator<Item = &'p str> {
    pipeline.plan_job.into_iter().chain(pipeline.jobs_at(groups).map(|job| &*job.id))
}

/// A label is a queue, or `tag=value`.
fn agents(label: &str) -> Yaml {
    let (tag, value) = label.split_once('=').unwrap_or(("queue", label));
    map! { as_text(tag) => as_text(value) }
}

fn depends_on(pipeline: &Pipeline, groups: &[usize]) -> Yaml {
    list(needs(pipeline, groups).map(as_text))
}

/// What the upload turns into `text`. It takes `\$` for a `$`, so such a backslash has to be a variable's default.
fn as_text(text: &str) -> String {
    text.replace('$', "$$").replace(r"\$", r"${SHARDYARD_UNSET-\}$")
}

/// `script`, after fetching the artifacts of the steps in `sources`. A step that never ran has none.
fn command<'s>(pipeline: &Pipeline, sources: impl IntoIterator<Item = &'s str>, script: Vec<String>) -> String {
    let fetch =
        |step| format!("buildkite-agent artifact download '{ARTIFACT_DIR}/*' . --step {} || true", escape::shell(step));
    let fetches = sources.into_iter().filter(|_| pipeline.artifacts).map(fetch);
    uninterpolated(&fetches.chain(script).collect::<Vec<_>>().join("\n"))
}

/// As [`as_text`], for a script. There the shell can make that backslash.
fn uninterpolated(script: &str) -> String {
    match script.contains(r"\$") {
        true => format!(r#"eval "$(printf %b {})""#, escape::shell(&script.replace('\\', r"\0134"))),
        false => script.to_owned(),
    }
    .replace('$', "$$")
}
