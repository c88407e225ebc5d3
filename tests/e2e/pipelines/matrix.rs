//! Which jobs `matrix` gives.

use common::Exit;
use serde_json::{Value, json};

use super::{EVERYTHING, alone, planned_empty, project, ran};
use crate::harness::Sandbox;

fn jobs(ci: &Sandbox, options: &str) -> Vec<Value> {
    ci.sh(&format!("shard-plan matrix --format json {options}")).succeeds().json()["jobs"].as_array().unwrap().clone()
}

fn all(jobs: &[Value], field: &str) -> Value {
    jobs.iter().map(|job| job[field].clone()).collect()
}

#[test]
fn a_plan_gives_a_job_for_each_shard_that_has_work() {
    let ci = alone();
    ci.sh("shard-plan make").succeeds();
    let found = jobs(&ci, "");
    assert_eq!(all(&found, "name"), json!(["lint-1", "unit-1", "unit-2", "7nm.sim-1"]));
    assert_eq!(all(&found, "needs"), json!([[], ["lint-1"], ["lint-1"], ["lint-1"]]));
    assert_eq!(all(&found, "agent"), json!([null, null, null, "vivado"]));
    assert_eq!(all(&found, "tests"), json!([0, 1, 1, 1]));
    assert_eq!(all(&jobs(&ci, "--platform fpga"), "needs"), json!([[]]));
    assert_eq!(all(&jobs(&ci, "--stage 'u*'"), "name"), json!(["unit-1", "unit-2"]));
    assert_eq!(all(&jobs(&ci, "--set quick"), "name"), json!(["lint-1", "unit-1", "unit-2"]));
    ci.sh("shard-plan matrix --format markdown").stdout_has("| 7nm.sim-1 | fpga | vivado | lint | 1 | 1 | ");
}

#[test]
fn without_a_plan_the_configuration_gives_jobs_that_suit_any_set() {
    let ci = alone();
    let found = jobs(&ci, "");
    assert_eq!(all(&found, "name"), json!(["lint-1", "unit-1", "unit-2", "unit-3", "7nm.sim-1"]));
    ci.sh("shard-plan matrix --format sets").stdout_is("[\"quick\",\"full\"]\n");
    ci.sh("shard-plan matrix --format markdown")
        .stdout_has("| unit | quick, full | default |  | lint | tags: unit | 3 |");

    ci.sh("shard-plan make --set quick").succeeds();
    assert_eq!(jobs(&ci, "--from-config"), found);
    for job in found {
        ci.sh(job["command"].as_str().unwrap()).succeeds();
    }
    assert_eq!(ran(&ci), ["lint", "u1", "u2"]);
}

#[test]
fn agents_take_the_place_of_shards_and_run_everything_once() {
    for options in ["--agents 2", "--agents 2 --from-config"] {
        let ci = project(Sandbox::new()).in_build("soc", "1");
        ci.sh("shard-plan make").succeeds();
        let found = jobs(&ci, options);
        assert_eq!(all(&found[..4], "name"), json!(["lint-1", "unit agent 1", "unit agent 2", "7nm.sim agent 1"]));
        for job in found {
            ci.sh(job["command"].as_str().unwrap()).succeeds();
        }
        assert_eq!(ran(&ci), EVERYTHING);
        ci.sh("timing-merge report").succeeds();
    }
}

#[test]
fn shards_that_only_a_plan_can_count_get_an_agent() {
    let ci = alone();
    ci.write("shardyard.toml", "[[stage]]\nname = 'a'\nshards = 'auto'");
    ci.sh("shard-plan matrix").succeeds().stderr_has("--agents").stdout_has("work --if-planned --stage a");
}

#[test]
fn after_a_rerun_only_what_is_to_run_again_has_a_job() {
    let ci = alone();
    ci.sh("touch fail.s1; shard-plan make; shard-plan run --all || shard-plan rerun").succeeds();
    let found = jobs(&ci, "");
    assert_eq!((all(&found, "name"), all(&found, "needs")), (json!(["7nm.sim-1"]), json!([[]])));
}

#[test]
fn one_line_matrices_have_only_text_and_refuse_an_order_that_they_cannot_keep() {
    let ci = alone();
    ci.sh("shard-plan make").succeeds();
    for format in ["github", "azure"] {
        let refused = ci.sh(&format!("shard-plan matrix --format {format}")).fails_with(Exit::BadInput);
        refused.stderr_has("unit needs lint").stdout_is("");
    }
    let github = ci.sh("shard-plan matrix --format github --stage unit --stage '*sim'").succeeds();
    assert_eq!(github.stdout.lines().count(), 1);
    let legs = github.json()["include"].as_array().unwrap().clone();
    assert_eq!(all(&legs, "agent"), json!(["ubuntu-latest", "ubuntu-latest", "vivado"]));
    assert_eq!(legs[2]["command"], "shard-plan run 7nm.sim-1");

    let azure = ci.sh("shard-plan matrix --format azure --platform fpga").succeeds().never_says("warning").json();
    assert_eq!(azure["shard_7nm_sim_1"]["shard"], "7nm.sim-1");
    assert!(azure["shard_7nm_sim_1"].as_object().unwrap().values().all(Value::is_string));
}

#[test]
fn an_empty_matrix_has_one_leg_that_passes_however_it_is_run() {
    let ci = planned_empty();
    let github = ci.sh("shard-plan matrix --format github").succeeds().json();
    let azure = ci.sh("shard-plan matrix --format azure").succeeds().json();
    let (github, azure) = (&github["include"][0], &azure["nothing_to_run"]);
    for (shard, command) in [(&github["shard"], &github["command"]), (&azure["shard"], &azure["shardCommand"])] {
        ci.sh(&format!("shard-plan run {shard}; {}", command.as_str().unwrap())).succeeds();
    }
    assert_eq!(jobs(&ci, ""), [] as [Value; 0]);
}

#[test]
fn a_typo_never_gives_an_empty_pipeline() {
    let ci = alone();
    for _ in 0..2 {
        for (options, hint) in [
            ("--platform fgpa", "fpga"),
            ("--stage unti", "unit"),
            ("--set ful", "full"),
            ("--format gitlba", "gitlab"),
            ("--agents 0", "from 1"),
            ("--agents 2 --artifacts", "share"),
        ] {
            ci.sh(&format!("shard-plan matrix {options}")).fails_with(Exit::Usage).stderr_has(hint).stdout_is("");
        }
        ci.sh("shard-plan make").succeeds();
    }
    Sandbox::new().sh("shard-plan matrix --format gitlab").fails_with(Exit::NotFound).stdout_is("");
}

#[test]
fn more_jobs_than_a_ci_system_takes_are_refused() {
    let ci = alone();
    ci.write("shardyard.toml", "[[stage]]\nname = 'a'\nshards = 501\n[[stage]]\nname = 'b'\nneeds = ['a']");
    for (format, limit) in [("github --stage a", 256), ("github-jobs", 256), ("buildkite", 500), ("gitlab", 50)] {
        let refused = ci.sh(&format!("shard-plan matrix --format {format}")).fails_with(Exit::BadInput);
        refused.stderr_has(&format!("limit is {limit} ")).stdout_is("");
    }
    ci.sh("shard-plan matrix --format gitlab --stage a").succeeds().never_says("needs");
}
