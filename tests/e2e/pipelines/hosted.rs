//! GitHub's, Azure's and Buildkite's jobs. They are validated, and their shell
//! text is run after the substitutions that each service documents.

use serde_json::{Value, json};

use super::*;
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
    let ci = with_gathering(ci, "generated = ['block.yml']");
    ci.sh("shard-plan check --fix").succeeds();
    (ci, "plan.yml agents.yml empty.yml block.yml")
}

const GITHUB: &str = "on: push\njobs:\n  plan:\n    runs-on: ubuntu-latest\n    steps:\n      - run: shard-plan make";

pub fn actionlint(ci: &Sandbox, files: &str) {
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
    let matrix = "    strategy:\n      matrix:\n        # shardyard:begin github --stage unit\n        # shardyard:end";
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
    let legs = ci.sh("shard-plan matrix --format azure --stage unit").succeeds().stdout;
    ci.write(
        "legs.yml",
        format!("jobs:\n- job: test\n  steps: [bash: $(shardCommand)]\n  strategy:\n    matrix: {legs}"),
    );
    let schema = "--builtin-schema vendor.azure-pipelines";
    ci.sh(&format!("check-jsonschema {schema} {files} legs.yml")).succeeds();

    let (ci, files) = samples("buildkite", "env: {A: b}\nsteps:\n  - key: plan\n    command: shard-plan make");
    ci.sh(&format!("check-jsonschema --builtin-schema vendor.buildkite {files}")).succeeds();
}

/// What `matrix` prints for `options`, as a YAML parser reads it.
fn yaml_of(ci: &Sandbox, options: &str) -> Option<Value> {
    let read = "import json, sys, ruamel.yaml; json.dump(ruamel.yaml.YAML(typ='safe').load(sys.stdin), sys.stdout)";
    let text = format!(r#"shard-plan matrix --format {options} | "$0" -c "$1""#);
    Some(ci.run(&["sh", "-c", &text, &python("SHARDYARD_TEST_PYTHON")?, read]).succeeds().json())
}

/// A planned project, and its `format`. Commands no longer know the build.
fn parsed(format: &str) -> Option<(Sandbox, Value)> {
    let ci = planned_awkwardly();
    let yaml = yaml_of(&ci, format)?;
    Some((ci.in_build("", ""), yaml))
}

fn run_all(ci: &Sandbox, scripts: impl IntoIterator<Item = String>) {
    for script in scripts {
        ci.run(&["bash", "-ec", &script]).succeeds();
    }
    ci.sh("ls root/timings/*.json").succeeds();
    assert_eq!((ran(ci), &*ci.read("said")), (EVERYTHING.map(String::from).to_vec(), AWKWARD));
}

/// A job's last script, once for each leg, with `variable` replaced and the one escape undone.
fn scripts(job: &Value, key: &str, variable: &str, legs: Vec<&Value>) -> Vec<String> {
    let script = job["steps"].as_array().unwrap().iter().rev().find_map(|step| step[key].as_str()).unwrap();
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
    run_all(
        &ci,
        ["stage_lint", "stage_unit", "stage_7nm_sim", "report_default", "report_fpga", "learn"].map(of_job).concat(),
    );
    assert!(ci.read("summary.md").contains("fpga"));
    has_reports(&ci, &yaml["jobs"]["report_fpga"]["steps"][2]["with"]["path"]);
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
    let steps = &yaml["jobs"][4]["steps"];
    assert!(ci.exists(steps[2]["inputs"]["testResultsFiles"].as_str().unwrap()));
    has_reports(&ci, &steps[3]["publish"]);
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
    has_reports(&ci, &yaml["steps"][5]["artifact_paths"]);
}

#[track_caller]
fn has_reports(ci: &Sandbox, published: &Value) {
    let dir = published.as_str().unwrap().trim_end_matches("/**/*");
    assert!(
        ci.read(&format!("{dir}/junit.xml")).contains("s1") && ci.read(&format!("{dir}/report.html")).contains("<svg")
    );
}

#[test]
fn a_stage_that_always_runs_fetches_its_needs_results_and_what_follows_needs_those_too() {
    let ci = with_gathering(alone(), "");
    let yaml = |format| yaml_of(&ci, &format!("{format} --artifacts --plan-job plan"));
    let Some(((github, azure), buildkite)) = yaml("github-jobs").zip(yaml("azure-jobs")).zip(yaml("buildkite")) else {
        return;
    };
    let (combine, ship) = (&github["jobs"]["stage_combine"], &github["jobs"]["stage_ship"]);
    let needs = ["plan", "stage_unit", "stage_combine"];
    let found = json!([combine["if"], combine["steps"][1]["with"]["pattern"], ship["if"], ship["needs"]]);
    assert_eq!(found, json!(["${{ !cancelled() }}", "shardyard-build*", null, needs]));
    let (combine, ship) = (&azure["jobs"][2], &azure["jobs"][3]);
    let found = json!([combine["condition"], combine["steps"][0]["patterns"], ship["condition"], ship["dependsOn"]]);
    assert_eq!(found, json!(["not(canceled())", "shardyard-build*/**", null, needs]));
    let (combine, ship) = (&buildkite["steps"][4], &buildkite["steps"][5]);
    let found = json!([combine["allow_dependency_failure"], ship["allow_dependency_failure"], ship["depends_on"]]);
    assert_eq!(found, json!([true, null, ["plan", "unit_1", "unit_2", "unit_3", "combine_1"]]));
    assert!(combine["command"].as_str().unwrap().contains("--step unit_3"));
}

#[test]
fn a_dollar_in_a_label_or_in_the_plan_s_job_stays_text_or_is_refused() {
    let ci = Sandbox::new().in_build("soc", "1").with("CI_PIPELINE_ID", "9");
    ci.write("shardyard.toml", "[[stage]]\nname = 's'\nstep = 'true'\nagent = 'a\\$b$c'");
    ci.sh("shard-plan make --build-dir shardyard-build").succeeds();
    let yaml = |format| yaml_of(&ci, &format!("{format} --artifacts --plan-job 'p$x'"));
    let Some((buildkite, gitlab)) = yaml("buildkite").zip(yaml("gitlab")) else { return };
    let step = &buildkite["steps"][0];
    assert_eq!(json!([step["agents"]["queue"], step["depends_on"]]), json!([r"a${SHARDYARD_UNSET-\}$$b$$c", ["p$$x"]]));
    let job = &gitlab["s-1"];
    for (reference, text) in [(&job["tags"][0], r"a\$b$c"), (&job["needs"][0]["job"], "p$x")] {
        assert_eq!(job["variables"][&reference.as_str().unwrap()[1..]], json!({"value": text, "expand": false}));
    }
    assert_eq!(yaml("azure-jobs").unwrap()["jobs"][0]["pool"], r"a\$b$c");
    for options in ["--default-agent '$(POOL)'", "--plan-job '$[a]'"] {
        let refused = ci.sh(&format!("shard-plan matrix --format azure-jobs --artifacts {options}"));
        refused.fails_with(common::Exit::BadInput).stderr_has("Azure would expand");
    }
}

#[test]
fn nothing_runs_after_a_prepare_that_fails_in_a_pipe_or_in_its_last_line() {
    for prepare in BAD_PREPARES {
        let ci = project(Sandbox::new()).in_build("soc", "1");
        configure(&ci, &format!("prepare = {prepare:?}"));
        ci.sh("shard-plan make").succeeds();
        let Some(github) = yaml_of(&ci, "github-jobs") else { return };
        let [azure, buildkite, gitlab] = ["azure-jobs", "buildkite", "gitlab"].map(|it| yaml_of(&ci, it).unwrap());
        let command = json!("shard-plan run lint-1");
        let gitlab: Vec<&str> = gitlab["lint-1"]["script"].as_array().unwrap().iter().flat_map(Value::as_str).collect();
        for script in [
            scripts(&github["jobs"]["stage_lint"], "run", "${{ matrix.command }}", vec![&command]).concat(),
            scripts(&azure["jobs"][0], "bash", "$(shardCommand)", vec![&command]).concat(),
            buildkite["steps"][0]["command"].as_str().unwrap().replace("$$", "$"),
            gitlab.join("\necho next\n"),
        ] {
            ci.run(&["bash", "-ec", &script]).fails_with(common::Exit::No);
        }
        assert!(!ci.exists("ran"));
    }
}
