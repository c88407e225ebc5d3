//! GitHub Actions' jobs: a matrix for each stage, since only whole jobs can need each other.

use common::{Result, output};

use crate::flat_matrix;
use crate::format::{Body, Content, Format};
use crate::jobs::{Group, Job, ReportJob};
use crate::pipeline::{ARTIFACT_DIR, HISTORY_DIR, Pipeline, RESTORED_DIR, within_limit};
use crate::system::{PLAN_JOB, System};
use crate::yaml::{Yaml, list, map, without_expressions};

pub const FORMATS: &[Format] = &[
    flat_matrix::format("github", |pipeline| Ok(Body::Lines(vec![matrix(pipeline)?]))),
    Format::new("github-jobs", Content::Jobs, |pipeline| Ok(Body::Under("jobs", jobs(pipeline)?))),
];

pub const SYSTEM: System = System {
    name: "github",
    sign: ".github/workflows",
    hosts: &["github"],
    files: [".github/workflows/shardyard.yml", ".github/workflows/shardyard-tests.yml"],
    how_to_start_the_second: "GitHub starts it by itself",
    block: "github-jobs --plan-job plan",
    indent: "  ",
    is_cache_trusted: true,
    around_block: |pipeline| (workflow(pipeline), Vec::new()),
};

const UNLABELLED: &str = "ubuntu-latest";
const MOST_MATRIX_ROWS: usize = 256;

fn jobs(pipeline: &Pipeline) -> Result<Yaml> {
    let mut jobs = Vec::new();
    for group in &pipeline.groups {
        within_limit(group.jobs.len(), MOST_MATRIX_ROWS, "jobs in one of GitHub's matrices")?;
        jobs.push((group.id.clone(), stage(pipeline, group)));
    }
    jobs.extend(pipeline.reports.iter().map(|it| (it.id.clone(), report(pipeline, it))));
    jobs.push((pipeline.learner.clone(), learn(pipeline)?));
    Ok(Yaml::Map(jobs))
}

fn workflow(pipeline: &Pipeline) -> Vec<String> {
    let script = pipeline.plan_script(&format!("{HISTORY_DIR} --trusted")).join("\n");
    let run = map! { "run" => without_expressions(&script) };
    let steps = [whole_checkout(), restore_cache(), run, upload(ARTIFACT_DIR, ARTIFACT_DIR)];
    let trunks = pipeline.trunk.map_or(vec!["main", "master"], |name| vec![name]);
    // A filter reads `+` as a repeat.
    let push = map! { "branches" => list(trunks.iter().map(|it| it.replace('+', r"\+"))), "tags" => list(["**"]) };
    let any = || Yaml::raw("{}");
    let workflow = map! {
        "name" => "shardyard",
        "on" => map! { "push" => push, "pull_request" => any(), "merge_group" => any(), "workflow_dispatch" => any() },
        "permissions" => map! { "contents" => "read" },
        "jobs" => map! { PLAN_JOB => map! { "runs-on" => UNLABELLED, "steps" => list(steps) } },
    };
    workflow.lines()
}

/// A branch saves nothing, since it would go on reading its own copy while the trunk's grew.
fn learn(pipeline: &Pipeline) -> Result<Yaml> {
    let run = map! { "run" => without_expressions(&pipeline.learn_script(HISTORY_DIR).join("\n")) };
    let (mut steps, mut concurrency) = (vec![whole_checkout(), fetch(pipeline, Some(all_artifacts()))], None);
    if pipeline.artifacts {
        let is_trunk = pipeline.for_each_trunk(|name| format!("github.ref == 'refs/heads/{name}'"))?.join(" || ");
        let with = map! { "path" => HISTORY_DIR, "key" => cache_key() };
        steps.extend([
            restore_cache(),
            run,
            map! { "if" => is_trunk, "uses" => "actions/cache/save@v4", "with" => with },
        ]);
        // Without `queue`, one job may wait, and a third cancels that.
        let group = "shardyard-learn-${{ github.ref }}";
        concurrency = Some(map! { "group" => group, "queue" => pipeline.queues.then_some("max") });
    } else {
        steps.push(run);
    }
    Ok(map! {
        "needs" => needs(pipeline, &pipeline.all_groups()),
        "if" => "always()",
        "runs-on" => without_expressions(pipeline.learner_label().unwrap_or(UNLABELLED)),
        "concurrency" => concurrency,
        "steps" => list(steps),
    })
}

/// An entry never changes, so each has a new key.
fn cache_key() -> String {
    HISTORY_DIR.to_owned() + "-${{ github.run_id }}-${{ github.run_attempt }}-${{ github.job }}"
}

fn restore_cache() -> Yaml {
    let with = map! { "path" => HISTORY_DIR, "key" => cache_key(), "restore-keys" => format!("{HISTORY_DIR}-") };
    map! { "uses" => "actions/cache/restore@v4", "with" => with }
}

fn stage(pipeline: &Pipeline, group: &Group) -> Yaml {
    let row = |job: &Job| map! { "name" => &*job.name, "command" => &*job.command };
    // GitHub signals only the step's shell, so shard-plan takes its place.
    let script = without_expressions(&pipeline.script([]).into_iter().map(|line| line + "\n").collect::<String>());
    let plan = pipeline.plan_job.map(|_| map! { "name" => ARTIFACT_DIR, "path" => ARTIFACT_DIR });
    let download = if group.gathers() { Some(all_artifacts()) } else { plan };
    // A retry must not erase the failure before it.
    let name = format!("{ARTIFACT_DIR}-{}-${{{{ matrix.name }}}}-${{{{ github.run_attempt }}}}", group.id);
    let upload = upload(&name, &format!("{ARTIFACT_DIR}\n!{RESTORED_DIR}"));
    let steps = [
        checkout(),
        fetch(pipeline, download),
        map! { "run" => script + "exec ${{ matrix.command }}" },
        pipeline.artifacts.then_some(upload).into(),
    ];
    map! {
        "name" => Yaml::raw("${{ matrix.name }}"),
        "needs" => needs(pipeline, &group.needs),
        "if" => group.is_always().then(|| Yaml::raw("${{ !cancelled() }}")),
        "runs-on" => without_expressions(pipeline.label(group).unwrap_or(UNLABELLED)),
        "timeout-minutes" => group.minutes,
        // What a failure cancels is for the stage's `on_failure` to say.
        "strategy" => map! { "fail-fast" => false, "matrix" => map! { "include" => list(group.jobs.iter().map(row)) } },
        "steps" => list(steps),
    }
}

fn report(pipeline: &Pipeline, report: &ReportJob) -> Yaml {
    let summary = |report: &str| vec![format!(r#"{report} --format markdown >>"$GITHUB_STEP_SUMMARY""#)];
    let script = without_expressions(&pipeline.report_script(report, summary).join("\n"));
    let publish = upload(&report.dir(), &report.dir());
    map! {
        "name" => &*report.name,
        "needs" => needs(pipeline, &report.needs),
        // A required check that is skipped counts as passed.
        "if" => "always()",
        "runs-on" => without_expressions(pipeline.report_label(report).unwrap_or(UNLABELLED)),
        "steps" => list([whole_checkout(), fetch(pipeline, Some(all_artifacts())), map! { "run" => script }, publish]),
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

fn checkout() -> Yaml {
    map! { "uses" => "actions/checkout@v4" }
}

/// Baselines and suspects are found among earlier commits.
fn whole_checkout() -> Yaml {
    map! { "uses" => "actions/checkout@v4", "with" => map! { "fetch-depth" => 0 } }
}

fn upload(name: &str, path: &str) -> Yaml {
    let with = map! { "name" => name, "path" => path, "overwrite" => true, "include-hidden-files" => true };
    map! { "if" => "always()", "uses" => "actions/upload-artifact@v4", "with" => with }
}

/// The artifacts of all jobs so far, laid over one another.
fn all_artifacts() -> Yaml {
    map! { "pattern" => format!("{ARTIFACT_DIR}*"), "merge-multiple" => true, "path" => ARTIFACT_DIR }
}

fn fetch(pipeline: &Pipeline, which: Option<Yaml>) -> Yaml {
    let step = |which| map! { "uses" => "actions/download-artifact@v4", "with" => which };
    which.filter(|_| pipeline.artifacts).map(step).into()
}

fn matrix(pipeline: &Pipeline) -> Result<String> {
    let rows = flat_matrix::rows(pipeline, UNLABELLED);
    within_limit(rows.len(), MOST_MATRIX_ROWS, "jobs in one of GitHub's matrices")?;
    Ok(format!(r#"{{"include":{}}}"#, output::json_line(&rows)))
}
