//! `report` and `update` on a build that shard-plan ran.

use common::Exit;
use serde_json::{Value, json};

use super::estimates;
use crate::harness::{Sandbox, wait_until};

/// A test's name says what it does.
const TEST: &str = r#"
case $SHARDYARD_TEST in
bad*) mkdir -p work; printf 'INFO: start\nERROR: [Synth 8-439] module fifo not found\n' >work/vivado.log
      echo "synthesis broke"; exit 1 ;;
flaky) test -e tried || { touch tried; exit 1; } ;;
waits) touch waiting; until test -e go; do sleep 0.05; done ;;
esac"#;

fn planned(tests: &str, stages: &str) -> Sandbox {
    let ci = Sandbox::new().in_build("soc", "7");
    ci.script("bin/one-test", TEST);
    ci.write("tests.txt", tests.replace(' ', "\n"));
    ci.write("shardyard.toml", format!("name = \"chip\"\nrunner = \"each\"\n{stages}"));
    ci.sh("shard-plan make --tests tests.txt").succeeds();
    ci
}

fn stage(name: &str, more: &str) -> String {
    format!("[[stage]]\nname = \"{name}\"\ncommand = \"one-test\"\n{more}\n")
}

fn json_report(ci: &Sandbox, exit: Exit) -> Value {
    ci.sh("timing-merge report --format json").fails_with(exit).json()
}

fn statuses(list: &Value) -> Vec<String> {
    list.as_array().unwrap().iter().map(|it| format!("{} {}", it["name"], it["status"]).replace('"', "")).collect()
}

fn learned(ci: &Sandbox, options: &str) -> Vec<String> {
    estimates(ci, options).as_object().unwrap().keys().cloned().collect()
}

#[test]
fn a_failure_comes_with_its_shard_its_tool_s_errors_and_a_command_that_reproduces_it() {
    let ci = planned("bad1 bad2 flaky ok", &stage("sim", "retries = 1\nlogs = [\"work/*.log\"]"));
    ci.sh("shard-plan run sim-1").fails_with(Exit::No);
    for format in ["text", "markdown", "html"] {
        let page = ci.sh(&format!("timing-merge report --format {format}")).fails_with(Exit::No);
        let page = page.stdout_has("2 failures with 1 cause").stdout_has("bad1 in sim-1").stdout_has("synthesis broke");
        let page = page.stdout_has("2: ERROR: [Synth 8-439] module fifo not found").never_says("INFO: start");
        page.stdout_has("--stage sim bad1").stdout_has("Flaky");
    }
    let report = json_report(&ci, Exit::No);
    assert_eq!(["tests", "passed", "failed", "flaky", "missing"].map(|name| &report[name]), [4, 2, 2, 1, 0]);
    ci.sh(report["failures"][1]["reproduce"].as_str().unwrap()).fails_with(Exit::No).stdout_has("synthesis broke");
}

#[test]
fn a_shard_that_left_no_result_is_named_until_it_is_run() {
    let ci = planned("a b", &stage("sim", "shards = 2"));
    ci.sh("shard-plan run sim-1").succeeds();
    ci.sh("timing-merge report").fails_with(Exit::No).stdout_has("sim-2 never started").stdout_has("1 of 2 tests");
    assert_eq!(statuses(&json_report(&ci, Exit::No)["shards"]), ["sim-1 passed", "sim-2 unfinished"]);
    ci.sh("timing-merge report --format junit | timing-merge report -").fails_with(Exit::No);
    ci.sh("shard-plan run sim-2").succeeds();
    ci.sh("timing-merge report").succeeds().stdout_has("PASSED: soc #7, 2 tests: 2 passed").stdout_has("PREDICTED");
}

#[test]
fn a_failed_step_is_the_cause_and_the_other_platform_is_cancelled() {
    let lint = "[[stage]]\nname = \"lint\"\nstep = \"exit 3\"\non_failure = \"cancel-build\"\n";
    let ci = planned("a b", &format!("{lint}{}", stage("sim", "platform = \"fpga\"")));
    ci.sh("shard-plan run lint-1").fails_with(Exit::Code(3));
    let report = json_report(&ci, Exit::No);
    assert_eq!(statuses(&report["platforms"]), ["default failed", "fpga cancelled"]);
    assert_eq!((&report["failures"][0]["id"], &report["failed"]), (&json!("lint-1"), &json!(0)));
    ci.sh("timing-merge report")
        .fails_with(Exit::No)
        .stdout_has("reproduce: shard-plan test --no-reuse --stage lint\n")
        .stdout_has("sim-1 was cancelled");
    ci.sh("timing-merge report --platform fpga").fails_with(Exit::No).stdout_has("CANCELLED").never_says("reproduce");
    ci.sh("timing-merge report --platform fpga --format junit | timing-merge report -").fails_with(Exit::No);
    ci.sh("timing-merge report --platform fgpa").fails_with(Exit::Usage).stderr_has("fpga");
    ci.sh("timing-merge report --platform gpu --if-planned").succeeds().stderr_has("not part of this build");
    ci.sh("timing-merge report --platform fpga --if-planned").fails_with(Exit::No);
}

#[test]
fn a_build_teaches_once_and_only_the_runs_that_are_over() {
    let lint = "[[stage]]\nname = \"lint\"\nstep = \"true\"\n";
    let ci = planned("first waits", &format!("{lint}{}", stage("sim", "platform = \"fpga\"")));
    ci.sh("shard-plan run lint-1").succeeds();
    let shard = ci.start_sh("exec shard-plan run sim-1");
    ci.wait_for("waiting");
    wait_until("the report shows the running test", || {
        json_report(&ci, Exit::No)["shards"][1]["running"] == json!(["waits"])
    });
    ci.sh("timing-merge report").fails_with(Exit::No).stdout_has("So far 1 of 2 tests (50%)");
    ci.sh("timing-merge update").succeeds();
    assert_eq!((learned(&ci, ""), learned(&ci, "--platform default/lint")), (vec![], vec!["lint".to_owned()]));
    ci.write("go", "");
    shard.wait().succeeds();
    ci.sh("timing-merge update").succeeds();
    assert_eq!(learned(&ci, "--platform fpga"), ["first", "waits"]);
    let before = ci.read("root/timings/chip.json");
    ci.sh("timing-merge update").succeeds().stderr_has("2 runs already counted");
    assert_eq!(ci.read("root/timings/chip.json"), before);
}

#[test]
fn a_cancelled_run_teaches_nothing() {
    let ci = planned("first waits", &stage("sim", ""));
    let shard = ci.start_sh("exec shard-plan run sim-1");
    ci.wait_for("waiting");
    ci.sh("shard-plan cancel --reason superseded").succeeds();
    shard.wait().fails_with(Exit::Cancelled);
    ci.sh("timing-merge report").fails_with(Exit::No).stdout_has("CANCELLED").stdout_has("superseded");
    ci.sh("timing-merge update").succeeds();
    assert_eq!(estimates(&ci, ""), json!({}));
}

#[test]
fn the_report_says_which_agent_ran_what() {
    let ci = planned("a b c", &stage("sim", "shards = 2"));
    ci.sh("shard-plan work").succeeds();
    let agents = &json_report(&ci, Exit::Done)["agents"];
    let mut tests: Vec<&str> = agents[0]["tests"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
    tests.sort_unstable();
    assert_eq!((tests, &agents[0]["state"]), (vec!["a", "b", "c"], &json!("finished")));
    ci.sh("timing-merge report").succeeds().stdout_has("Agents").stdout_has(agents[0]["host"].as_str().unwrap());
    ci.sh("timing-merge report --format svg").succeeds().stdout_has("sim agent");
    ci.sh("timing-merge update").succeeds();
    assert_eq!(learned(&ci, ""), ["a", "b", "c"]);
}

#[test]
fn the_timeline_stands_alone_and_the_page_needs_no_other_file() {
    let ci = planned("bad<b>& ok", &stage("sim", "shards = 3\nworkers = 2"));
    ci.sh("shard-plan run --all").fails_with(Exit::No);
    let picture = ci.sh("timing-merge report --format svg").fails_with(Exit::No).stdout;
    ci.write("timeline.svg", &picture);
    let texts = "import xml.etree.ElementTree as x; print(*x.parse('timeline.svg').getroot().itertext())";
    ci.run(&["python3", "-c", texts]).succeeds().stdout_has("bad<b>&: ").stdout_has("sim-1").stdout_has("sim-2");
    let page = ci.sh("timing-merge report --format html").fails_with(Exit::No).stdout_has(picture.trim_end());
    page.never_says("<script").never_says("src=").never_says("<link").never_says("url(").never_says("bad<b>");
    ci.sh("timing-merge report --save saved").fails_with(Exit::No).never_says("Timeline");
    assert!(ci.read("saved/report.html").contains("Timeline") && !ci.read("saved/report.md").contains("Timeline"));
}
