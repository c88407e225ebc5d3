//! Jenkins's scripted pipeline: one `parallel`, in which a branch waits for its needs before it takes an agent.
//!
//! Branches take turns on one thread, so they can share maps. Only what the sandbox allows by default is called.

use std::fmt::Write;

use common::escape;

use crate::format::{Body, Content, Format, SLASH_COMMENT};
use crate::pipeline::{ARTIFACT_DIR, Edition, Pipeline};

pub const FORMATS: &[Format] = &[Format {
    comment: SLASH_COMMENT,
    ..Format::new("jenkins", Content::Jobs, |pipeline| Ok(Body::Lines(script(pipeline))))
}];

const HELPERS: &str = "\
def branches = [:]
def running = [:]
def failed = [:]
def await = { stages ->
    if (stages.any { running[it] }) {
        waitUntil(quiet: true) { stages.every { !running[it] } }
    }
}
def attempt = { body ->
    catchError(buildResult: 'FAILURE', stageResult: 'FAILURE', catchInterruptions: false) { body() }
}
def job = { name, group, platform, label, needs, command ->
    running[group] = (running[group] ?: 0) + 1
    branches[name] = {
        def passed = false
        try {
            await(needs)
            stage(name) {
                if (needs.any { failed[it] }) {
                    echo 'Skipped: a stage that it needs did not pass'
                } else if (isCancelled(platform)) {
                    echo 'Skipped: cancelled'
                } else {
                    attempt {
                        node(label) { runJob(name, command) }
                        passed = true
                    }
                }
            }
        } finally {
            failed[group] = failed[group] || !passed
            running[group] = running[group] - 1
        }
    }
}
def report = { name, label, needs, command ->
    branches[name] = {
        await(needs)
        stage(name) { attempt { node(label) { runReport(command) } } }
    }
}";

fn script(pipeline: &Pipeline) -> Vec<String> {
    let with_ends = |lines: Vec<String>| text(&lines.into_iter().map(|line| line + "\n").collect::<String>());
    let mut body = vec![
        format!("def joinBuild = {}", with_ends(pipeline.exports())),
        format!("def prepare = {}", with_ends(pipeline.script([]))),
        // Only a script that is already on a node can ask without taking one.
        "def isCancelled = { platform ->".to_owned(),
        "    env.NODE_NAME && sh(script: joinBuild + 'shard-plan cancel --check --platform ' + platform, \
         returnStatus: true) == 80"
            .to_owned(),
        "}".to_owned(),
    ];
    let mut enter = "";
    if pipeline.edition > Edition::First {
        body.push(format!("def shardyardTakeCommit = joinBuild + {}", text(&take_commit(pipeline))));
        enter = "shardyardTakeCommit + ";
    }
    let runners = if pipeline.artifacts { with_stashes(enter) } else { on_shared_storage(enter) };
    body.extend(runners.lines().map(Into::into));
    body.extend(HELPERS.lines().map(str::to_owned));

    let names = |places: &[usize]| pipeline.groups_at(places).map(|it| text(&it.name)).collect::<Vec<_>>().join(", ");
    let label = |label: Option<&str>| text(label.unwrap_or_default());
    for (group, job) in pipeline.jobs() {
        let [name, stage, platform, command] = [&job.name, &group.name, &**group.platform(), &job.command].map(text);
        let (label, needs) = (label(pipeline.label(group)), names(&group.needs));
        body.push(format!("job({name}, {stage}, {platform}, {label}, [{needs}], {command})"));
    }
    for report in &pipeline.reports {
        let command = text(&pipeline.report_script(report.platform, |_| Vec::new()).join("\n"));
        let (label, needs) = (label(pipeline.report_label(report)), names(&report.needs));
        body.push(format!("report({}, {label}, [{needs}], {command})", text(&report.name)));
    }
    body.push("parallel branches".to_owned());
    // The stage keeps these names from the rest of the file.
    let indented = body.into_iter().map(|line| format!("    {line}"));
    ["stage('shards') {".to_owned()].into_iter().chain(indented).chain(["}".to_owned()]).collect()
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

/// `enter` is Groovy text that goes before a job's script.
fn on_shared_storage(enter: &str) -> String {
    format!(
        "\
def runJob = {{ name, command ->
    checkout scm
    sh({enter}prepare + command)
}}
def runReport = {{ script ->
    checkout scm
    sh(script)
}}"
    )
}

/// A workspace outlives its build, so an earlier build's directory is removed first.
fn with_stashes(enter: &str) -> String {
    format!(
        "\
stash(name: 'shardyard plan', includes: '{ARTIFACT_DIR}/**')
def stashes = []
def enter = {{ names ->
    checkout scm
    dir('{ARTIFACT_DIR}') {{ deleteDir() }}
    (['shardyard plan'] + names).each {{ unstash(it) }}
}}
def runJob = {{ name, command ->
    enter([])
    try {{
        sh({enter}prepare + command)
    }} finally {{
        stash(name: 'shardyard job ' + name, includes: '{ARTIFACT_DIR}/**')
        stashes << 'shardyard job ' + name
    }}
}}
def runReport = {{ script ->
    enter(stashes)
    sh(script)
}}"
    )
}

/// A Groovy string. Groovy expands `\uXXXX` before it looks for quotes, so a backslash is never followed by a bare `u`.
fn text(text: &str) -> String {
    let mut quoted = String::from('\'');
    for unit in text.encode_utf16() {
        let _ = match u8::try_from(unit).map(char::from) {
            Ok(c @ ('\'' | '\\')) => write!(quoted, "\\{c}"),
            Ok('\n') => write!(quoted, "\\n"),
            Ok('u') if quoted.ends_with('\\') => write!(quoted, "\\165"),
            Ok('#') if quoted.ends_with('#') => write!(quoted, "\\043"),
            Ok(c @ ' '..='~') => write!(quoted, "{c}"),
            Ok(_) => write!(quoted, "\\{unit:03o}"),
            Err(_) => write!(quoted, "\\u{unit:04x}"),
        };
    }
    quoted + "'"
}
