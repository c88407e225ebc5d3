//! tests/examples/chip: the real Bazel, and machines that share no storage.

use common::Exit;
use serde_json::Value;

use super::{checkout, with_bazel};
use crate::harness::reproduce::all_fail_again;
use crate::harness::{Sandbox, have};

fn chip() -> Option<Sandbox> {
    with_bazel().inspect(|ci| checkout(ci, "chip", "chip"))
}

fn edit(ci: &Sandbox, file: &str, from: &str, to: &str) {
    let text = ci.read(file);
    assert!(text.contains(from), "{file} lacks {from}");
    ci.write(file, text.replace(from, to));
}

fn planned(ci: &Sandbox) -> String {
    let listing = ci.sh("cd chip; shard-plan list --json").succeeds().json();
    let tests = listing["shards"].as_array().unwrap().iter().flat_map(|shard| shard["tests"].as_array().unwrap());
    let mut ids: Vec<&str> = tests.filter_map(Value::as_str).map(|id| id.trim_start_matches("//sw:")).collect();
    ids.sort_unstable();
    ids.join(" ")
}

#[test]
fn each_test_runs_once_with_the_plan_and_the_history_as_artifacts() {
    let Some(ci) = chip() else { return };
    let ci = ci.with("GITHUB_ACTIONS", "true").with("GITHUB_WORKFLOW", "ci").with("GITHUB_RUN_ID", "1");
    // Each test notes its environment's target, from outside Bazel's sandbox.
    edit(&ci, "chip/harness", "exec sh", &format!("echo \"$TEST_TARGET\" >>{}\nexec sh", ci.path("ran").display()));
    ci.write("chip/.bazelrc", "test --spawn_strategy=local");
    let plan = "cd chip; shard-plan make --timings timings.json >&2; cp -R shardyard-build ../build-plan";
    let matrix = ci.sh(&format!("{plan}; shard-plan matrix --format github")).succeeds().json();
    assert_eq!(planned(&ci), "aes_sim rom_sim timer_sim uart_cw340 usb_cw310");

    let fresh = "cd chip; rm -rf shardyard-build; mkdir shardyard-build";
    for leg in matrix["include"].as_array().unwrap() {
        let (command, shard) = (leg["command"].as_str().unwrap(), leg["shard"].as_str().unwrap());
        ci.sh(&format!(
            "{fresh}; cp -R ../build-plan/* shardyard-build; {command}; cp -R shardyard-build ../build-{shard}"
        ))
        .succeeds();
    }
    let merge = format!("{fresh}; for part in ../build-*; do cp -R $part/* shardyard-build; done");
    let report = ci.sh(&format!("{merge}; timing-merge update --timings timings.json; timing-merge report"));
    report.succeeds().stdout_has("5 tests: 5 passed").stderr_has("learned 5 times");
    ci.sh("sort ran | cut -d : -f 2 | xargs").stdout_is(&format!("{}\n", planned(&ci)));

    // The results now come from Bazel's cache, which says nothing about times. One test has changed, and fails.
    let ci = ci.with("GITHUB_RUN_ID", "2");
    ci.write("chip/sw/rom.test", "echo 'ERROR: bad checksum'; false");
    let made = ci.sh("cd chip; shard-plan make --timings timings.json --stage sim --shards 1").succeeds();
    made.stderr_has("3 of 3 tests have a timing");
    ci.sh("cd chip; shard-plan run").fails_with(Exit::Code(3));
    let report = ci.sh("cd chip; timing-merge update --timings timings.json; timing-merge report").fails_with(Exit::No);
    report.stdout_has("bad checksum").stdout_has("bazel test //sw:rom_sim").stderr_has("learned 1 time ");
    all_fail_again(&ci, "chip", "", &ci.sh("cd chip; timing-merge report --format json").json());
    if have("actionlint") {
        ci.sh("cd chip; shard-plan init --ci github; actionlint -ignore 'label .fpga-board' .github/workflows/*")
            .succeeds();
    }
}

#[test]
fn a_broken_environment_gives_way_to_the_next_and_no_test_is_left_without_a_stage() {
    let Some(ci) = chip() else { return };
    edit(&ci, "chip/sw/BUILD.bazel", r#""sim_dv"])"#, r#""sim_dv"], broken = ["cw340"])"#);
    ci.sh("cd chip; shard-plan make; shard-plan why //sw:uart_sim").succeeds().stdout_has("//sw:uart_cw310 instead");
    assert_eq!(planned(&ci), "aes_sim rom_sim timer_sim uart_cw310 usb_cw310");

    edit(&ci, "chip/shardyard.toml", r#"["broken"]"#, r#"["broken", "cw310"]"#);
    ci.sh("cd chip; shard-plan make; shard-plan run fpga-1").succeeds().stderr_has("fpga-1 has no tests");
    assert_eq!(planned(&ci), "aes_sim rom_sim timer_sim uart_sim usb_sim");

    edit(&ci, "chip/sw/BUILD.bazel", r#""rom", ["sim"]"#, r#""rom", ["sim", "silicon"]"#);
    ci.sh("cd chip; shard-plan make")
        .fails_with(Exit::BadInput)
        .stderr_has("no stage takes")
        .stderr_has("//sw:rom_silicon");
}
