//! GitHub's, Azure's and Buildkite's jobs. Nothing runs these off their services, so they are validated, and their shell
//! text is run after the substitutions that each service documents.

use serde_json::{Value, json};

use super::{AWKWARD, EVERYTHING, alone, configure, planned_awkwardly, planned_empty, ran};
use crate::harness::{Sandbox, have, python};

/// One file of `format` for each way of making it, and their names. `head` is a first line, and then a job `plan`.
fn samples(format: &str, head: &str) -> (Sandbox, &'static str) {
    let (ci, empty) = (planned_awkwardly(), planned_empty());
    for (name, from, options) in [("plan", &ci, ""), ("agents", &ci, "--agents 2"), ("empty", &empty, "")] {
        let printed = from.sh(&format!("shard-plan matrix --format {format} {options}")).succeeds().stdout;
        ci.write(&format!("{name}.yml"), format!("{}\n{printed}", head.lines().next().unwrap()));
    }
    ci.write(
        "block.yml",
        format!("{head}\n  # shardyard:begin {format} --plan-job plan --artifacts\n  # shardyard:end\n"),
    );
    ci.write("shardyard.toml", format!("generated = ['block.yml']\n{}", ci.read("shardyard.toml")));
    ci.sh("shard-plan check --fix").succeeds();
    (ci, "plan.yml agents.yml empty.yml block.yml")
}

const GITHUB: &str = "on: push\njobs:\n  plan:\n    runs-on: ubuntu-latest\n    steps:\n      - run: shard-plan make";

fn actionlint(ci: &Sandbox, files: &str) {
    ci.write("actionlint.yaml", "self-hosted-runner: {labels: [vivado]}");
    // Shellcheck would object to the awkward text itself.
    ci.sh(&format!("actionlint -config-file actionlint.yaml -ignore SC2016 -ignore SC1003 {files}")).succeeds();
}

#[test]
fn githubs_jobs_pass_actionlint() {
    if have("actionlint") {
        let (ci, files) = samples("github-jobs", GITHUB);
        actionlint(&ci, files);
    }
}

#[test]
fn githubs_one_line_matrix_passes_actionlint_as_a_block() {
    if !have("actionlint") {
        return;
    }
    let ci = alone();
    configure(&ci, "generated = ['ci.yml']");
    let job = "  test:\n    runs-on: ${{ matrix.agent }}\n    steps:\n      - run: exec ${{ matrix.command }}";
    let matrix = "    strategy:\n      matrix:\n        # shardyard:begin github\n        # shardyard:end";
    ci.write("ci.yml", format!("{GITHUB}\n{job}\n{matrix}\n"));
    ci.sh("shard-plan check --fix").succeeds();
    actionlint(&ci, "ci.yml");
}

#[test]
fn azures_and_buildkites_pass_their_schemas() {
    if !have("check-jsonschema") {
        return;
    }
    let (ci, files) =
        samples("azure-jobs", "trigger: none\njobs:\n  - job: plan\n    steps:\n      - bash: shard-plan make");
    let legs = ci.sh("shard-plan matrix --format azure").succeeds().stdout;
    ci.write(
        "legs.yml",
        format!("jobs:\n- job: test\n  steps: [bash: $(shardCommand)]\n  strategy:\n    matrix: {legs}"),
    );
    let schema = "--builtin-schema vendor.azure-pipelines";
    ci.sh(&format!("check-jsonschema {schema} {files} legs.yml")).succeeds();

    let (ci, files) = samples("buildkite", "env: {A: b}\nsteps:\n  - key: plan\n    command: shard-plan make");
    ci.sh(&format!("check-jsonschema --builtin-schema vendor.buildkite {files}")).succeeds();
}

/// A planned project, and its `format` as a YAML parser reads it. Commands no longer know the build.
fn parsed(format: &str) -> Option<(Sandbox, Value)> {
    let python = python("SHARDYARD_TEST_PYTHON")?;
    let ci = planned_awkwardly();
    let read = "import json, sys, ruamel.yaml; json.dump(ruamel.yaml.YAML(typ='safe').load(sys.stdin), sys.stdout)";
    let text = format!(r#"shard-plan matrix --format {format} | "$0" -c "$1""#);
    let yaml = ci.run(&["sh", "-c", &text, &python, read]).succeeds().json();
    Some((ci.in_build("", ""), yaml))
}

fn run_all(ci: &Sandbox, scripts: impl IntoIterator<Item = String>) {
    for script in scripts {
        ci.run(&["bash", "-ec", &script]).succeeds();
    }
    assert_eq!((ran(ci), &*ci.read("said")), (EVERYTHING.map(String::from).to_vec(), AWKWARD));
}

/// A job's last step, once for each leg, with `variable` replaced and the one escape undone.
fn scripts(job: &Value, key: &str, variable: &str, legs: Vec<&Value>) -> Vec<String> {
    let script = job["steps"].as_array().unwrap().last().unwrap()[key].as_str().unwrap();
    let filled = |command: &str| {
        let script = script.replace(variable, command);
        let pieces: Vec<&str> = script.split("${{ '${{' }}").collect();
        assert!(pieces.iter().all(|piece| !piece.contains("${{")), "{script}");
        pieces.join("${{")
    };
    if legs.is_empty() { vec![filled("")] } else { legs.iter().map(|leg| filled(leg.as_str().unwrap())).collect() }
}

#[test]
fn githubs_scripts_run_the_build() {
    let Some((ci, yaml)) = parsed("github-jobs") else { return };
    let sim = &yaml["jobs"]["stage_7nm_sim"];
    let shape = json!([sim["needs"], sim["runs-on"], sim["timeout-minutes"], yaml["jobs"]["report_fpga"]["needs"]]);
    assert_eq!(shape, json!([["stage_lint"], "vivado", 375, ["stage_7nm_sim"]]));
    let of_job = |id| {
        let job = &yaml["jobs"][id];
        let legs = job["strategy"]["matrix"]["include"].as_array().into_iter().flatten();
        scripts(job, "run", "${{ matrix.command }}", legs.map(|leg| &leg["command"]).collect())
    };
    let ci = ci.with("GITHUB_STEP_SUMMARY", "summary.md");
    run_all(&ci, ["stage_lint", "stage_unit", "stage_7nm_sim", "report_default", "report_fpga"].map(of_job).concat());
    assert!(ci.read("summary.md").contains("fpga"));
}

#[test]
fn azures_scripts_run_the_build() {
    let Some((ci, yaml)) = parsed("azure-jobs") else { return };
    let sim = &yaml["jobs"][2];
    assert_eq!(
        json!([sim["dependsOn"], sim["pool"], sim["timeoutInMinutes"]]),
        json!([["stage_lint"], "vivado", "375"])
    );
    let of_job = |job: &Value| {
        let legs = job["strategy"]["matrix"].as_object().into_iter().flatten();
        scripts(job, "bash", "$(shardCommand)", legs.map(|(_, leg)| &leg["shardCommand"]).collect())
    };
    let ci = ci.with("AGENT_TEMPDIRECTORY", "home");
    run_all(&ci, yaml["jobs"].as_array().unwrap().iter().flat_map(of_job));
    assert!(ci.read("home/report_fpga.md").contains("fpga"));
}

#[test]
fn buildkites_scripts_run_the_build() {
    let Some((ci, yaml)) = parsed("buildkite") else { return };
    let sim = &yaml["steps"][3];
    assert_eq!(json!([sim["depends_on"], sim["agents"]]), json!([["lint_1"], {"queue": "vivado"}]));
    let uploaded = |step: &Value| {
        let command = step["command"].as_str().unwrap();
        assert!(!command.contains(r"\$") && !command.replace("$$", "").contains('$'), "{command}");
        command.replace("$$", "$")
    };
    ci.script("bin/buildkite-agent", "cat >>annotations");
    run_all(&ci, yaml["steps"].as_array().unwrap().iter().map(uploaded));
    assert!(ci.read("annotations").contains("fpga"));
}
