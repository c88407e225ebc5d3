//! `shard-plan test` in the examples, with no root and no variable.

use common::Exit;

use super::{checkout, fpga, with_cocotb};
use crate::harness::{Sandbox, have, python, vunit};

/// The lines of a small terminal.
const SCREEN: usize = 24;

/// The tasks that have run, in a build that must be green.
#[track_caller]
fn ran_after(ci: &Sandbox, edit: &str) -> Vec<String> {
    let report = ci.sh(&format!("cd work; {edit}; shard-plan test --format json")).succeeds().json();
    let build = ci.sh("ls -dv home/.cache/shardyard/builds/*/* | tail -n 1").stdout;
    let listing = ci.sh(&format!("shard-plan list --json --build-dir {build}")).json();
    let tasks =
        listing["shards"].as_array().unwrap().iter().flat_map(|shard| match shard["tests"].as_array().unwrap() {
            tests if tests.is_empty() => vec![&shard["stage"]],
            tests => tests.iter().collect(),
        });
    let is_reused =
        |id: &&serde_json::Value| report["reused_tests"].as_array().unwrap().iter().any(|it| it["id"] == **id);
    let mut ran = Vec::from_iter(tasks.filter(|id| !is_reused(id)).map(|id| id.as_str().unwrap().to_owned()));
    ran.sort();
    ran
}

/// `edit` reaches just `reached`, and `damage` fails with `cause`.
#[track_caller]
fn runs_what_an_edit_reaches(ci: Sandbox, (edit, reached): (&str, &[&str]), (damage, cause): (&str, &str)) {
    let ci = ci.with("SHARDYARD_ROOT", "");
    assert!(ran_after(&ci, ":").len() > reached.len());
    assert_eq!(ran_after(&ci, ":"), [""; 0]);
    assert_eq!(ran_after(&ci, edit), reached);
    let shown = ci.sh(&format!("cd work; {damage}; shard-plan test 2>&1")).fails_with(Exit::No).stdout;
    assert!(shown.lines().take(SCREEN).any(|line| line.contains(cause)), "{shown}");
}

#[test]
fn cocotb_needs_no_configuration() {
    let Some(ci) = with_cocotb() else { return };
    checkout(&ci, "cocotb", "work");
    ci.sh("rm work/shardyard.toml").succeeds();
    let edit = ("echo >>rtl/accumulator.v", &["tests/test_rtl.py::test_accumulator"][..]);
    runs_what_an_edit_reaches(ci, edit, ("sed -i s/0/1/ rtl/accumulator.vh", "the total is 1, not 0"));
}

#[test]
fn cocotb_s_own_makefiles_need_no_configuration() {
    let Some(python) = python("SHARDYARD_TEST_COCOTB_2_PYTHON").filter(|_| have("iverilog") && have("make")) else {
        return;
    };
    let ci = Sandbox::new();
    let path = format!("{}:{}", python.rsplit_once('/').unwrap().0, ci.var("PATH"));
    let ci = ci.with("PATH", &path);
    checkout(&ci, "cocotb", "work");
    ci.sh(
        "cd work; rm shardyard.toml pytest.ini tests/test_rtl.py; mv tests/bench_saturating_add.py tests/test_add.py",
    )
    .succeeds();
    let sources = "VERILOG_SOURCES = ../rtl/saturating_add.v\nCOMPILE_ARGS = -I../rtl";
    let makefile = format!(
        "{sources}\nCOCOTB_TOPLEVEL = saturating_add\nCOCOTB_TEST_MODULES = test_add\ninclude $(shell cocotb-config --makefiles)/Makefile.sim\n"
    );
    ci.write("work/tests/Makefile", format!("lint:\n\ttrue\n{makefile}"));
    ci.sh("cd work; sed -i 's/assign sum = .*/assign sum = a + b;/' rtl/saturating_add.v; shard-plan test")
        .fails_with(Exit::No)
        .stdout_has(" gave ");
}

#[test]
fn vunit_needs_no_configuration() {
    let Some(ci) = vunit::project() else { return };
    checkout(&ci, "vunit", "work");
    let edit = ("echo >>rtl/majority.vhd", &["lib.tb_majority.all"][..]);
    runs_what_an_edit_reaches(ci, edit, ("sed -i 's/xor c/xor b/' rtl/parity.vhd", "the parity of 101"));
}

#[test]
fn cmake_needs_no_configuration_and_is_built_first() {
    let Some(ci) = ["cmake", "make"].into_iter().all(have).then(Sandbox::new) else { return };
    checkout(&ci, "ctest", "work");
    let edit = ("echo 'int unused;' >>src/gray.c", &["gray"][..]);
    runs_what_an_edit_reaches(ci, edit, ("sed -i 's/>> 1/>> 2/' src/gray.c", "gray(5) == 7"));
}

#[test]
fn the_fpga_flow_runs_whole() {
    let Some(ci) = fpga::example() else { return };
    let edit = ("sed -i 's/ 96$/ 95/' boards/icestick.pcf", &["icestick/adder", "icestick/mac"][..]);
    runs_what_an_edit_reaches(ci, edit, (fpga::NO_PINS, "is unconstrained in PCF"));
}
