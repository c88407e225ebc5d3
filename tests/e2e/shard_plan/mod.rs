//! shard-plan: planning, running, and the queue. `pipelines` has `matrix` and `check`.

mod balance;
mod boards;
mod ci_jobs;
mod containers;
mod ctest;
mod desk;
mod failures_first;
mod false_green;
mod gathering;
mod growth;
mod gtest;
mod jenkins_abort;
mod limits;
mod max_failures;
mod memory;
mod needs;
mod networkx;
mod nextest;
mod planning;
mod provenance;
mod pytest;
mod pytest_inventory;
mod pytest_rules;
mod pytest_workers;
mod remembering;
mod reuse_builds;
mod reuse_property;
mod reuse_records;
mod runner_inputs;
mod runner_reports;
mod running;
mod same_keys;
mod secrets;
mod seeds;
mod selection;
mod shell_text;
mod slurm_agents;
mod status;
mod stopping;
mod timeouts_and_patterns;
mod vunit;
mod watching;
mod work;

use common::Exit;
use serde_json::Value;

use crate::harness::Sandbox;

/// The command of the runner `each`. It notes its test in `ran`; files named after the test say what else it does.
const ONE_TEST: &str = r#"t=$SHARDYARD_TEST
echo "$t" >>ran
if [ -e "hold.$t" ]; then
    sleep 600 & echo $! >"new.$t"; mv "new.$t" "pid.$t"
    while [ -e "hold.$t" ]; do sleep 0.05; done
fi
if [ -e "once.$t" ]; then rm "once.$t"; exit 1; fi
[ ! -e "fail.$t" ]"#;

/// A known build of a project with these tests, separated by spaces or given as lines, and this end of a configuration.
fn project(tests: &str, config: &str) -> Sandbox {
    let ci = Sandbox::new().in_build("soc", "7");
    ci.script("bin/one-test", ONE_TEST);
    ci.write("tests.txt", if tests.contains('\n') { tests.to_owned() } else { tests.replace(' ', "\n") });
    ci.write("shardyard.toml", format!("runner = 'each'\ncollect = 'cat tests.txt'\ncommand = 'one-test'\n{config}"));
    ci
}

fn planned(tests: &str, config: &str) -> Sandbox {
    let ci = project(tests, config);
    ci.sh("shard-plan make").succeeds();
    ci
}

/// Waits until a test with a `hold` file runs, and gives the pid of a child of its.
fn held(ci: &Sandbox, test: &str) -> u32 {
    ci.wait_for(&format!("pid.{test}"));
    ci.read(&format!("pid.{test}")).trim().parse().unwrap()
}

fn strings(list: &Value) -> Vec<String> {
    list.as_array().unwrap().iter().map(|it| it.as_str().unwrap().to_owned()).collect()
}

pub fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

/// The tests that have run since the last call, sorted.
fn take_ran(ci: &Sandbox) -> String {
    let ran = sorted(ci.lines("ran")).join(" ");
    ci.write("ran", "");
    ran
}

/// Each shard's tests, in running order.
fn shards(ci: &Sandbox) -> Vec<Vec<String>> {
    let listing = ci.sh("shard-plan list --json").succeeds().json();
    listing["shards"].as_array().unwrap().iter().map(|shard| strings(&shard["tests"])).collect()
}

#[track_caller]
fn report(ci: &Sandbox, exit: Exit) -> Value {
    ci.sh("timing-merge report --format json").fails_with(exit).json()
}

/// Checks that the failure of `id` in a report has all of `words`, and gives its `reproduce`.
#[track_caller]
fn failure(report: &Value, id: &str, words: &[&str]) -> String {
    let found = report["failures"].as_array().unwrap().iter().find(|it| it["id"] == id);
    let found = found.unwrap_or_else(|| panic!("{id} has not failed: {report:#}"));
    assert!(words.iter().all(|it| found.to_string().contains(it)), "not all of {words:?} are in {found:#}");
    found["reproduce"].as_str().unwrap().to_owned()
}

/// A report's shards or platforms, as `name status, name status`.
fn statuses(list: &Value) -> String {
    let each = list.as_array().unwrap().iter().map(|it| format!("{} {}", it["name"], it["status"]).replace('"', ""));
    each.collect::<Vec<_>>().join(", ")
}

/// A report's counts of passed, failed, skipped, flaky and missing tests.
fn counts(report: &Value) -> [u64; 5] {
    ["passed", "failed", "skipped", "flaky", "missing"].map(|name| report[name].as_u64().unwrap())
}
