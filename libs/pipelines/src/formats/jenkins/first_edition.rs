//! The script as the first edition had it, by which `check` knows such a block. It must never change.

use crate::groovy::text;
use crate::pipeline::{ARTIFACT_DIR, Pipeline};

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

pub fn script(pipeline: &Pipeline) -> Vec<String> {
    let with_ends = |lines: Vec<String>| text(&lines.into_iter().map(|line| line + "\n").collect::<String>());
    let mut body = vec![
        format!("def joinBuild = {}", with_ends(pipeline.exports())),
        format!("def prepare = {}", with_ends(pipeline.script([]))),
        "def isCancelled = { platform ->".to_owned(),
        "    env.NODE_NAME && sh(script: joinBuild + 'shard-plan cancel --check --platform ' + platform, \
         returnStatus: true) == 80"
            .to_owned(),
        "}".to_owned(),
    ];
    let runners = if pipeline.artifacts { with_stashes() } else { ON_SHARED_STORAGE.to_owned() };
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
        let command = text(&pipeline.report_script(report, |_| Vec::new()).join("\n"));
        let (label, needs) = (label(pipeline.report_label(report)), names(&report.needs));
        body.push(format!("report({}, {label}, [{needs}], {command})", text(&report.name)));
    }
    body.push("parallel branches".to_owned());
    let indented = body.into_iter().map(|line| format!("    {line}"));
    ["stage('shards') {".to_owned()].into_iter().chain(indented).chain(["}".to_owned()]).collect()
}

const ON_SHARED_STORAGE: &str = "\
def runJob = { name, command ->
    checkout scm
    sh(prepare + command)
}
def runReport = { script ->
    checkout scm
    sh(script)
}";

fn with_stashes() -> String {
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
        sh(prepare + command)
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
