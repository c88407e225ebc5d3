//! Reuse in the cocotb example, with real Icarus. The recipe's page runs its nights.

use common::Exit;
use serde_json::Value;

use super::{checkout, with_cocotb};
use crate::harness::{Ran, Sandbox};

const ADDER: &str = "tests/test_rtl.py::test_saturating_add#1";
const ACCUMULATOR: &str = "tests/test_rtl.py::test_accumulator#1";

/// A build by day in the checkout `dir`, which ends with its report.
fn build(ci: &Sandbox, dir: &str, number: u32, audit: u32) -> Ran {
    ci.sh(&format!(
        "cd {dir}; export SHARDYARD_JOB=mixer SHARDYARD_BUILD={number}
        sed -i -e '/^audit/d' -e 's/^seeds.*/seeds = 1/' -e 's/^workers.*/workers = 1/' shardyard.toml
        echo 'audit = {audit}' >>shardyard.toml
        {{ shard-plan make --seed 1; shard-plan run --all || :; timing-merge update; }} >&2
        timing-merge report --format json"
    ))
}

#[track_caller]
fn reused(build: Ran) -> Vec<String> {
    let report = build.succeeds().json();
    assert_eq!(report["passed"], 2, "{report:#}");
    ids(&report["reused_tests"])
}

fn ids(tests: &Value) -> Vec<String> {
    let mut ids =
        Vec::from_iter(tests.as_array().into_iter().flatten().map(|it| it["id"].as_str().unwrap().to_owned()));
    ids.sort();
    ids
}

#[test]
fn a_header_runs_its_readers_a_second_checkout_reuses_and_the_audit_finds_an_undeclared_input() {
    let Some(ci) = with_cocotb() else { return };
    for dir in ["first", "other/second"] {
        checkout(&ci, "cocotb", dir);
        let bench = format!("{dir}/tests/bench_saturating_add.py");
        ci.write(&bench, ci.read(&bench).replace("255)", "LARGEST)") + "\nfrom limits import LARGEST\n");
        ci.write(&format!("{dir}/tests/limits.py"), "LARGEST = 255\n");
    }
    assert_eq!(reused(build(&ci, "first", 1, 0)), [""; 0]);
    assert_eq!(reused(build(&ci, "other/second", 2, 0)), [ACCUMULATOR, ADDER]);

    ci.sh("echo '// edited' >>first/rtl/accumulator.vh").succeeds();
    assert_eq!(reused(build(&ci, "first", 3, 0)), [ADDER]);

    // Only the simulator imports this, and nobody lists it.
    ci.write("first/tests/limits.py", "LARGEST = 0\n");
    assert_eq!(reused(build(&ci, "first", 4, 0)), [ACCUMULATOR, ADDER]);
    let audited = build(&ci, "first", 5, 1).fails_with(Exit::No).stdout_has("undeclared input").json();
    assert_eq!(ids(&audited["failures"]), [ADDER]);
    let withdrawn = build(&ci, "first", 6, 0).fails_with(Exit::No).json();
    assert_eq!(ids(&withdrawn["failures"]), [ADDER]);
    assert_eq!(ids(&withdrawn["reused_tests"]), [ACCUMULATOR]);
}
