//! A failure under pytest is known only if its traceback and all of its output are the trunk's.

use common::Exit;

use crate::examples::with_cocotb;
use crate::harness::{Ran, Sandbox, project};

const CONFIG: &str = "name = 'chip'\nrunner = 'pytest'\nexcuse = ['known']";

/// Builds a copy of `project` in a checkout of its own, with these variables. The first build is the trunk's.
fn report_of(ci: &Sandbox, build: usize, variables: &str) -> Ran {
    let branch = if build == 1 { "main" } else { "topic" };
    let ran = ci.sh(&format!(
        "export SHARDYARD_BUILD={build} SHARDYARD_COMMIT=c{build} SHARDYARD_BRANCH={branch} {variables}
        cp -R project checkout{build}; cd checkout{build}; shard-plan make --workers {}; shard-plan run || true
        timing-merge update; timing-merge report",
        1 + build % 2
    ));
    ran.stdout_has("test_it.py::test_it")
}

fn is_green(ci: &Sandbox, build: usize, variables: &str) -> bool {
    report_of(ci, build, variables).code() == 0
}

#[test]
fn another_place_or_one_more_error_is_not_excused_but_the_same_failure_in_another_checkout_is() {
    let module = r#"
import logging, os, time
def uart(): raise ValueError("bad parity")
def dma(): raise ValueError("bad parity")
def test_it(tmp_path):
    print(os.getcwd(), tmp_path, object(), time.strftime("%H:%M:%S"), flush=True)
    os.system("for n in $(seq ${ERRORS:-9}); do echo ERROR: lane $n; done; seq 5000")
    logging.warning(os.environ.get("LOGGED", "idle"))
    [uart, dma]["ELSEWHERE" in os.environ]()
def test_other(): pass
"#;
    for python in ["SHARDYARD_TEST_PYTHON", "SHARDYARD_TEST_OLD_PYTHON"] {
        let Some(ci) = Sandbox::new().in_build("soc", "1").with_pytest(python) else { return };
        ci.write("project/shardyard.toml", CONFIG);
        ci.write("project/test_it.py", module);
        let builds = [("", false), ("", true), ("ELSEWHERE=1", false), ("ERRORS=10", false), ("LOGGED=busy", false)];
        for (build, (variables, expected)) in (1..).zip(builds) {
            assert_eq!(is_green(&ci, build, variables), expected, "build {build} with {python}: {variables}");
        }
    }
}

#[test]
fn a_failure_whose_output_is_not_captured_is_not_excused() {
    let Some(ci) = Sandbox::new().in_build("soc", "1").with_pytest("SHARDYARD_TEST_PYTHON") else { return };
    ci.write("project/shardyard.toml", CONFIG);
    ci.write("project/test_it.py", "import os\ndef test_it():\n  os.system('echo $SAID')\n  assert False");
    assert!(!is_green(&ci, 1, "PYTEST_ADDOPTS=-s SAID=one") && !is_green(&ci, 2, "PYTEST_ADDOPTS=-s SAID=other"));
}

#[test]
fn a_cocotb_failure_is_known_only_in_the_same_test_of_its_bench() {
    let bench = r#"
import os, cocotb
from cocotb.triggers import Timer
async def wait(name): await Timer(9 if os.environ["SLOW"] == name else 1, "ns")
@cocotb.test(timeout_time=5, timeout_unit="ns")
async def adds(dut): await wait("adds")
@cocotb.test(timeout_time=5, timeout_unit="ns")
async def saturates(dut): await wait("saturates")
"#;
    let module = r#"
from cocotb_test.simulator import run
def test_it(tmp_path):
    run(simulator="icarus", verilog_sources=["rtl/saturating_add.v"], includes=["rtl"], toplevel="saturating_add",
        module="bench", sim_build=str(tmp_path), timescale="1ns/1ps")
def test_other(): pass
"#;
    let Some(ci) = with_cocotb().map(|ci| ci.in_build("soc", "1")) else { return };
    ci.write("project/shardyard.toml", CONFIG);
    ci.write("project/bench.py", bench);
    ci.write("project/test_it.py", module);
    ci.run(&["cp", "-R", project().join("tests/examples/cocotb/rtl").to_str().unwrap(), "project"]).succeeds();
    report_of(&ci, 1, "SLOW=adds");
    report_of(&ci, 2, "SLOW=adds").stdout_has("[known");
    report_of(&ci, 3, "SLOW=saturates").fails_with(Exit::No).stdout_has("[new");
}
