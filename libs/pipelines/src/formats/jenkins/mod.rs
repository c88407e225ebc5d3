//! Jenkins's scripted pipeline: one `parallel`, in which a branch waits for its needs before it takes an agent.
//!
//! Branches take turns on one thread, so they can share maps. Only what the sandbox allows by default is called. Groovy
//! lets no name hide one that the user's file has defined above, so all of ours start with `sy_`. Jenkins compiles at most
//! 250 statements in a block, so the jobs are lines of text.

use common::{Result, escape};
use plan::config::distinct;

use crate::format::{Body, Content, Format, SLASH_COMMENT};
use crate::groovy::text;
use crate::jobs::{Group, Job};
use crate::pipeline::{ARTIFACT_DIR, Pipeline, Purpose, RESTORED_DIR, within_limit};
use crate::system::System;

pub const FORMATS: &[Format] =
    &[Format { comment: SLASH_COMMENT, ..Format::new("jenkins", Content::Jobs, |it| script(it).map(Body::Lines)) }];

pub const SYSTEM: System = System {
    name: "jenkins",
    sign: "Jenkinsfile",
    hosts: &[],
    files: ["Jenkinsfile", "Jenkinsfile.shardyard"],
    how_to_start_the_second: "make it the script path of a new job",
    block: "jenkins",
    indent: "    ",
    is_cache_trusted: false,
    around_block: |pipeline| (plan(pipeline), vec!["}".to_owned()]),
};

/// Shell text. Jenkins has no cache, and a multibranch pipeline has a job for each branch.
const HISTORY_ON_THE_AGENT: &str = r#""$HOME/.cache/shardyard-history/${JOB_NAME%"${BRANCH_NAME:+/${JOB_NAME##*/}}"}""#;
/// Jenkins's own shell is `sh`, which may lack `pipefail`.
const BASH: &str = "#!/usr/bin/env bash\n";
/// Java takes 65,535 bytes in one string.
const LONGEST_TABLE: usize = 60_000;
const MOST_STATEMENTS: usize = 120;

const ON_SHARED_STORAGE: &str = "\
def sy_enter = { checkout scm }
def sy_leave = { }
def sy_withHistory = { sy_label, sy_body -> node(sy_label) { sy_enter(true); sy_body() } }";

fn script(pipeline: &Pipeline) -> Result<Vec<String>> {
    let labels = distinct(pipeline.groups.iter().map(|group| pipeline.label(group).unwrap_or_default()));
    let tables = tables(pipeline.jobs().map(|(group, job)| row(pipeline, &labels, group, job)));
    let statements = labels.len() + pipeline.reports.len() + tables.len();
    within_limit(statements, MOST_STATEMENTS, "labels, platforms and 60 KB parts of a job list in a Jenkins script")?;

    let preparation = pipeline.preparation(Purpose::Tests).map(|it| it + "\n");
    let shell = if preparation.is_some() { BASH } else { "" };
    // Only shard-plan can tell the commit, and only then can the tests be built.
    let install = pipeline.set_up(Purpose::Report).map(|it| format!("set -eo pipefail\n{it}\n")).unwrap_or_default();
    let exports: String = pipeline.exports().into_iter().map(|line| line + "\n").collect();
    let mut body = vec![
        format!("def sy_shell = {}", text(shell)),
        format!("def sy_joinBuild = {}", text(&exports)),
        format!("def sy_takeCommit = {}", text(&(install + &take_commit(pipeline)))),
        format!("def sy_prepare = {}", text(&preparation.unwrap_or_default())),
        "def sy_labels = [:]".to_owned(),
    ];
    body.extend(labels.iter().enumerate().map(|(at, label)| format!("sy_labels['label {at}'] = {}", text(label))));
    let workspace = if pipeline.artifacts { with_stashes() } else { ON_SHARED_STORAGE.to_owned() };
    body.extend(workspace.lines().chain(include_str!("branches.groovy").lines()).map(str::to_owned));
    for table in tables {
        body.extend(["sy_jobs('''".to_owned()].into_iter().chain(table).chain(["''')".to_owned()]));
    }
    for report in &pipeline.reports {
        let script = pipeline.report_script(report, |report| vec![format!("{report} >/dev/null")]).join("\n");
        let (label, needs) = (pipeline.report_label(report).unwrap_or_default(), ids(pipeline, &report.needs));
        body.push(format!("sy_report({})", [&report.name, label, &needs, &report.dir(), &script].map(text).join(", ")));
    }
    let (needs, script) =
        (ids(pipeline, &pipeline.all_groups()), pipeline.learn_script(HISTORY_ON_THE_AGENT).join("\n"));
    let label = pipeline.learner_label().unwrap_or_default();
    body.push(format!("sy_learn({})", [&pipeline.learner, label, &needs, &script].map(text).join(", ")));
    body.push("parallel sy_branches".to_owned());
    let indented = body.into_iter().map(|line| format!("    {line}"));
    Ok(["stage('shards') {".to_owned()].into_iter().chain(indented).chain(["}".to_owned()]).collect())
}

/// A workspace outlives its build.
fn plan(pipeline: &Pipeline) -> Vec<String> {
    let script = format!("{BASH}rm -rf {ARTIFACT_DIR}\n{}", pipeline.plan_script(HISTORY_ON_THE_AGENT).join("\n"));
    let mut lines = Vec::from(["node {", "    checkout scm", "    stage('plan') {", "        sh(["].map(str::to_owned));
    lines.extend(script.lines().map(|line| format!("            {},", text(line))));
    lines.extend([r"        ].join('\n'))", "    }"].map(str::to_owned));
    lines
}

fn ids(pipeline: &Pipeline, groups: &[usize]) -> String {
    pipeline.groups_at(groups).map(|group| &*group.id).collect::<Vec<_>>().join(" ")
}

/// It has only plain names, and so needs no quoting.
fn row(pipeline: &Pipeline, labels: &[&str], group: &Group, job: &Job) -> String {
    let label = labels.iter().position(|label| *label == pipeline.label(group).unwrap_or_default()).unwrap_or_default();
    let kind = if group.is_always() {
        "always"
    } else if group.gathers() {
        "gathers"
    } else {
        "plain"
    };
    let (platform, needs) = (group.platform(), ids(pipeline, &group.needs));
    format!("    {} | {} | {platform} | label {label} | {needs} | {kind} | {}", job.name, group.id, job.command)
}

/// `rows` in parts that each fit in a string, however far a file indents them.
fn tables(rows: impl Iterator<Item = String>) -> Vec<Vec<String>> {
    const INDENT: usize = 80;
    let (mut tables, mut size) = (Vec::<Vec<String>>::new(), LONGEST_TABLE);
    for row in rows {
        size += row.len() + INDENT;
        match tables.last_mut().filter(|_| size <= LONGEST_TABLE) {
            Some(table) => table.push(row),
            None => {
                size = row.len() + INDENT;
                tables.push(vec![row]);
            }
        }
    }
    tables
}

/// Outside a multibranch job, `checkout scm` takes whatever the branch has by then. Where this shell text cannot go back
/// to the plan's commit, `run` refuses. Others can write to the plan, so only a hash is given to git.
/// A commit that the user states need not be what is checked out.
fn take_commit(pipeline: &Pipeline) -> String {
    let commit = match pipeline.is_planned {
        true => escape::shell(pipeline.commit.unwrap_or_default()),
        false => "$(shard-plan list --commit) || commit=".into(),
    };
    format!(
        r#"commit={commit}
case ${{SHARDYARD_COMMIT:+stated}}$commit in
'' | *[!0-9a-f]* | "$(git rev-parse HEAD)") ;;
*) {{ git cat-file -e "$commit^{{commit}}" || git fetch origin "$commit"; }} && git checkout --detach "$commit" && git submodule update --recursive || true ;;
esac
"#
    )
}

/// A workspace outlives its build, so an earlier build's directory is removed first. The history is on the node that
/// has planned.
fn with_stashes() -> String {
    format!(
        "\
stash(name: 'shardyard plan', includes: '{ARTIFACT_DIR}/**')
def sy_stashes = []
def sy_enter = {{ sy_withResults ->
    checkout scm
    dir('{ARTIFACT_DIR}') {{ deleteDir() }}
    (['shardyard plan'] + (sy_withResults ? sy_stashes : [])).each {{ unstash(it) }}
}}
def sy_leave = {{ sy_name ->
    stash(name: 'shardyard job ' + sy_name, includes: '{ARTIFACT_DIR}/**', excludes: '{RESTORED_DIR}/**', useDefaultExcludes: false)
    sy_stashes << 'shardyard job ' + sy_name
}}
def sy_withHistory = {{ sy_label, sy_body ->
    sy_stashes.each {{ unstash(it) }}
    sy_body()
}}"
    )
}
