//! GitHub Actions' jobs: a matrix for each stage, since only whole jobs can need each other.

use common::{Result, output};

use crate::flat_matrix;
use crate::format::{Body, Content, Format};
use crate::jobs::{Group, Job, ReportJob};
use crate::pipeline::{ARTIFACT_DIR, Pipeline, within_limit};
use crate::yaml::{Yaml, list, map, without_expressions};

pub const FORMATS: &[Format] = &[
    flat_matrix::format("github", |pipeline| Ok(Body::Lines(vec![matrix(pipeline)?]))),
    Format::new("github-jobs", Content::Jobs, |pipeline| Ok(Body::Under("jobs", jobs(pipeline)?))),
];

const UNLABELLED: &str = "ubuntu-latest";
const MOST_MATRIX_ROWS: usize = 256;

fn jobs(pipeline: &Pipeline) -> Result<Yaml> {
    let mut jobs = Vec::new();
    for group in &pipeline.groups {
        within_limit(group.jobs.len(), MOST_MATRIX_ROWS, "jobs in one of GitHub's matrices")?;
        jobs.push((group.id.clone(), stage(pipeline, group)));
    }
    jobs.extend(pipeline.reports.iter().map(|it| (it.id.clone(), report(pipeline, it))));
    Ok(Yaml::Map(jobs))
}

fn stage(pipeline: &Pipeline, group: &Group) -> Yaml {
    let row = |job: &Job| map! { "name" => &*job.name, "command" => &*job.command };
    // GitHub signals only the step's shell, so shard-plan takes its place.
    let script = without_expressions(&pipeline.script([]).into_iter().map(|line| line + "\n").collect::<String>());
    let plan = pipeline.plan_job.map(|_| map! { "name" => ARTIFACT_DIR, "path" => ARTIFACT_DIR });
    let download = if group.gathers() { Some(all_artifacts()) } else { plan };
    let upload = upload(&format!("{ARTIFACT_DIR}-{}-${{{{ strategy.job-index }}}}", group.id), ARTIFACT_DIR);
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
        "steps" => list([checkout(), fetch(pipeline, Some(all_artifacts())), map! { "run" => script }, publish]),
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

fn upload(name: &str, path: &str) -> Yaml {
    let with = map! { "name" => name, "path" => path, "overwrite" => true };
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
