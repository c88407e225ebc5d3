//! Timeouts, patterns and seeds under the runner `pytest`, and with real cocotb.

use common::Exit;
use serde_json::Value;

use super::pytest::with_each_pytest;
use super::{counts, report, sorted};
use crate::examples::with_cocotb;
use crate::harness::{Sandbox, is_alive, project};

fn configure(ci: &Sandbox, stage: &str) {
    ci.write("shardyard.toml", format!("runner = 'pytest'\n[[stage]]\nname = 'sim'\n{stage}\n"));
}

/// Runs a build that fails, and gives its report.
fn failed_build(ci: &Sandbox, build: u32) -> Value {
    let in_build = |script: &str| ci.sh(&format!("export SHARDYARD_BUILD={build}; {script}")).fails_with(Exit::No);
    in_build("shard-plan make && shard-plan run --all");
    in_build("timing-merge report --format json").json()
}

#[track_caller]
fn failure<'r>(report: &'r Value, name: &str) -> &'r Value {
    let mut failures = report["failures"].as_array().unwrap().iter();
    failures.find(|it| it["id"].as_str().is_some_and(|id| id.ends_with(name))).unwrap_or_else(|| panic!("{report:#}"))
}

#[track_caller]
fn assert_says(report: &Value, name: &str, field: &str, words: &str) {
    assert!(failure(report, name)[field].as_str().unwrap().contains(words), "{name} lacks {words}: {report:#}");
}

fn assert_ended(ci: &Sandbox, file: &str) {
    assert!(!is_alive(ci.read(file).trim().parse().unwrap()), "the process in {file} lives");
}

const HANGS: &str = r#"
import logging, signal, subprocess
@pytest.fixture(scope="session")
def server():
    process = subprocess.Popen(["sleep", "600"])
    yield process
    process.kill()
@pytest.mark.xdist_group("served")
@pytest.mark.xfail
def test_a_silent(server):
    subprocess.run("(sleep 600 & echo $! >orphan); echo $$ >simulator; echo last words; exec sleep 600", shell=True)
@pytest.mark.xdist_group("served")
def test_b_server_lives(server): assert server.poll() is None
@pytest.mark.shardyard(timeout=1)
def test_c_deaf():
    print("before the hang")
    while True:
        try: print("still here"); time.sleep(0.2)
        except BaseException: pass
def test_d_slow_but_logging():
    for _ in range(25): logging.warning("alive"); time.sleep(0.1)
@pytest.mark.shardyard(timeout="1s")
def test_e_asleep(): time.sleep(600)
"#;

fn check_hangs(ci: &Sandbox, workers: u32) {
    configure(ci, &format!("workers = {workers}\nsilence_timeout = '2s'"));
    let report = failed_build(ci, 7);
    assert_eq!(counts(&report), [2, 3, 0, 0, 0], "{report:#}");
    assert_says(&report, "a_silent", "message", "was silent for 2s");
    assert_says(&report, "a_silent", "detail", "last words");
    assert_says(&report, "c_deaf", "message", "timed out after 1s");
    assert_says(&report, "c_deaf", "detail", "still here");
    assert_says(&report, "e_asleep", "detail", "time.sleep(600)");
    assert_ended(ci, "simulator");
    assert_ended(ci, "orphan");
}

#[test]
fn a_hung_test_fails_alone_and_its_processes_end() {
    with_each_pytest(HANGS, |ci| check_hangs(&ci, 1));
}

#[test]
fn a_hung_test_fails_alone_under_xdist() {
    with_each_pytest(HANGS, |ci| check_hangs(&ci, 2));
}

#[test]
fn patterns_judge_the_output_and_the_log_even_under_dash_s() {
    let module = r#"
import logging
def test_good(): os.system("echo UVM_ERROR : 0; echo TEST PASSED >&2")
def test_logged_pass(): logging.warning("TEST PASSED")
def test_printed_error(): os.system("echo UVM_ERROR tb.sv: parity; seq 100; echo TEST PASSED")
def test_logged_error(): print("TEST PASSED"); logging.warning("UVM_FATAL tb.sv: underflow")
def test_no_verdict(): print("ran out of events")
def test_skipped(): pytest.skip("no licence")
"#;
    with_each_pytest(module, |ci| {
        let ci = ci.with("PYTEST_ADDOPTS", "-s");
        for workers in [1, 2] {
            let patterns = r"fail_patterns = ['^UVM_(ERROR|FATAL) [^:]']";
            configure(&ci, &format!("workers = {workers}\n{patterns}\npass_patterns = ['^TEST [[:upper:]]+$']"));
            let report = failed_build(&ci, workers);
            assert_eq!(counts(&report), [2, 3, 1, 0, 0], "{report:#}");
            assert_says(&report, "printed_error", "message", "parity");
            assert_says(&report, "logged_error", "message", "underflow");
            assert_says(&report, "no_verdict", "detail", "ran out of events");
        }
    });
}

#[test]
fn each_seed_has_its_own_variables_fixtures_instance_and_output() {
    let module = r#"
import unittest
def note(name):
    seeds = {os.environ.get(it, "none") for it in ["SHARDYARD_SEED", "RANDOM_SEED", "COCOTB_RANDOM_SEED"]}
    with open("seeds", "a") as file: file.write(name + " " + " ".join(seeds) + "\n")
class TestIt:
    @pytest.fixture(autouse=True)
    def prepared(self): self.uses = getattr(self, "uses", 0) + 1
    @pytest.mark.shardyard(seeds=3)
    def test_seeded(self, tmp_path, request):
        (tmp_path / "build").mkdir()
        assert self.uses == 1 and not any("printed" in it[2] for it in request.node._report_sections)
        print("printed"); note("seeded")
class Old(unittest.TestCase):
    @pytest.mark.shardyard(seeds=2)
    def test_unit(self): note("unit")
def test_plain(): note("plain")
"#;
    with_each_pytest(module, |ci| {
        let seeds_of = |build: u32, run: &str| {
            configure(&ci, &format!("workers = {build}"));
            ci.write("seeds", "");
            ci.sh(&format!("export SHARDYARD_BUILD={build}; shard-plan make --seed 5 && shard-plan {run}")).succeeds();
            let mut seeds = sorted(ci.lines("seeds"));
            seeds.dedup();
            seeds
        };
        let seeds = seeds_of(1, "run --all");
        assert_eq!((seeds.len(), &*seeds[0]), (6, "plain none"));
        assert!(seeds[1..].iter().all(|line| line.split_once(' ').unwrap().1.parse::<u32>().is_ok()), "{seeds:?}");
        assert_eq!(seeds_of(2, "work"), seeds);
    });
}

#[test]
fn no_fixture_outlives_its_seed_but_a_group_shares_them() {
    let module = r#"
def seed(): return os.environ.get("SHARDYARD_SEED")
@pytest.fixture(scope="session")
def made():
    before = seed()
    yield [before]
    assert before in (None, seed())
def test_plain(made): assert made == [None]
@pytest.mark.xdist_group("g")
@pytest.mark.shardyard(seeds=2)
def test_first(made): made.append("first")
@pytest.mark.shardyard(seeds=2)
def test_between(made): assert made == [seed()]
@pytest.mark.xdist_group("g")
def test_last(made): assert made == [seed(), "first"]
"#;
    with_each_pytest(module, |ci| {
        for (build, (stage, run)) in [("", "run"), ("workers = 2\nmemory = '8G'", "work")].into_iter().enumerate() {
            configure(&ci, stage);
            ci.sh(&format!("export SHARDYARD_BUILD={build}; shard-plan make; shard-plan {run}"))
                .succeeds()
                .stderr_has("7 passed");
        }
    });
}

#[test]
fn a_bad_marker_stops_make() {
    let Some(ci) = Sandbox::new().in_build("soc", "7").with_pytest("SHARDYARD_TEST_PYTHON") else { return };
    for arguments in ["seeds=0", "timeot=5"] {
        ci.write("test_it.py", format!("import pytest\n@pytest.mark.shardyard({arguments})\ndef test_bad(): pass"));
        ci.sh("shard-plan make --runner pytest").fails_with(Exit::BadInput).stderr_has("test_bad");
    }
}

/// While a test runs, cocotb 2 has another seed there, which it derives from this one.
const SEED: &str = "SEED = cocotb.RANDOM_SEED\n";

/// The example's design, with these cocotb tests for its adder and this module of pytest's.
fn cocotb_project(bench: &str, tests: &str) -> Option<Sandbox> {
    let ci = with_cocotb()?.in_build("soc", "7");
    ci.run(&["cp", "-R", project().join("tests/examples/cocotb/rtl").to_str().unwrap(), "."]).succeeds();
    ci.write("pytest.ini", "[pytest]\nmarkers = shardyard\n");
    ci.write("bench.py", format!("import os, cocotb\nfrom cocotb.triggers import Timer\n{SEED}{bench}"));
    let start = r#"
import os, pytest
from cocotb_test.simulator import run
def simulate(case, directory):
    run(simulator="icarus", verilog_sources=["rtl/saturating_add.v"], includes=["rtl"], toplevel="saturating_add",
        module="bench", testcase=case, sim_build=str(directory), extra_env={"HERE": os.getcwd()})
"#;
    ci.write("test_it.py", format!("{start}{tests}"));
    Some(ci)
}

#[test]
fn five_kinds_of_cocotb_test_give_five_results_in_one_shard() {
    let bench = r#"
@cocotb.test()
async def passes(dut): await Timer(1, "ns")
@cocotb.test()
async def fails(dut): assert len(dut.sum) == 9, "the sum is too narrow"
@cocotb.test()
async def crashes(dut): os.abort()
@cocotb.test()
async def hangs(dut):
    with open(os.environ["HERE"] + "/simulator", "w") as file: file.write(str(os.getpid()))
    dut._log.info("waiting for ready")
    while True: await Timer(1, "ns")
"#;
    let tests = r#"
@pytest.mark.parametrize("case", ["hangs", "crashes", "fails", pytest.param("off", marks=pytest.mark.skip), "passes"])
def test_it(case, tmp_path): simulate(case, tmp_path)
"#;
    let Some(ci) = cocotb_project(bench, tests) else { return };
    configure(&ci, "silence_timeout = '8s'");
    let report = failed_build(&ci, 7);
    assert_eq!(counts(&report), [1, 3, 1, 0, 0], "{report:#}");
    assert_says(&report, "[hangs]", "message", "was silent for 8s");
    assert_says(&report, "[hangs]", "detail", "waiting for ready");
    assert_says(&report, "[crashes]", "message", "terminated with error -6");
    let lead: Vec<_> =
        failure(&report, "[fails]")["detail"].as_str().unwrap().split("\n\n").next().unwrap().lines().collect();
    assert!(lead.last().unwrap().starts_with("test_it.py:"), "{lead:?}");
    let lead = |id, at: usize| failure(&report, id)["cause_lines"][at].as_str().unwrap();
    assert!(lead("[fails]", 1).contains("the sum is too narrow"), "{report:#}");
    assert!(lead("[hangs]", 0).contains("hangs, ") && lead("[hangs]", 0).contains("seed "), "{report:#}");
    assert_ended(&ci, "simulator");
}

#[test]
fn a_cocotb_failure_leads_with_its_place_and_the_seed_that_it_drew_which_gets_through_a_wrapper() {
    let bench = "@cocotb.test()\nasync def adds(dut):\n    await Timer(3, 'ns')\n    assert 0, f'it drew {SEED}'";
    for (build, command) in ["pytest", "./wrapper"].into_iter().enumerate() {
        let Some(ci) = cocotb_project(bench, "def test_adds(tmp_path): simulate('adds', tmp_path)") else { return };
        ci.script("wrapper", r#"exec env -i PATH="$PATH" sh -c "pytest $*""#);
        ci.write("shardyard.toml", format!("runner = 'pytest'\ncommand = '{command}'"));
        ci.sh("shard-plan make; shard-plan run").fails_with(Exit::No);
        let report = report(&ci, Exit::No);
        let failure = &report["failures"][0];
        let (seed, heading) = (&failure["seed"], failure["cause_lines"][0].as_str().unwrap());
        assert!(
            heading.contains("adds, at 3.00ns, ") && heading.ends_with(&format!("bench.py:7, seed {seed}")),
            "{failure:#}"
        );
        assert_eq!(failure["cause_lines"].as_array().unwrap()[1..], [format!("AssertionError: it drew {seed}")]);
        assert_eq!(failure["reproduce"].as_str().unwrap().contains("shard-plan test"), build == 1);
        // cocotb draws the time, in seconds.
        crate::harness::wait_until("the next second", || ci.sh("date +%s").json() != *seed);
        crate::harness::reproduce::all_fail_again(&ci, ".", "", &report);
    }
}

#[test]
fn one_bad_seed_in_fifty_is_red_under_retries_and_can_be_reproduced() {
    let bench = r#"
@cocotb.test()
async def adds(dut):
    print("supplied seed", SEED)
    dut.a.value, dut.b.value = SEED % 251, 1
    await Timer(1, "ns")
    assert int(dut.sum.value) == int(dut.a.value) + 1, "the carry is lost"
"#;
    // Only the first few seeds are simulated, for speed. One of those meets the bug.
    let tests = r#"
def test_adds(tmp_path):
    seed = os.environ["SHARDYARD_SEED"]
    if not os.path.exists("simulated"): print(seed, file=open("seeds", "a"))
    elif seed in open("simulated").read().split(): simulate("adds", tmp_path)
"#;
    let Some(ci) = cocotb_project(bench, tests) else { return };
    configure(&ci, "seeds = 50\nretries = 2");
    ci.sh("export SHARDYARD_BUILD=6; shard-plan make --seed 1 && shard-plan run --all").succeeds();
    let seeds: Vec<u32> = ci.lines("seeds").iter().map(|seed| seed.parse().unwrap()).collect();
    assert_eq!(seeds.len(), 50);
    let bad = *seeds.iter().find(|&seed| seeds.iter().filter(|&other| other % 251 == seed % 251).count() == 1).unwrap();
    ci.write("simulated", format!("{bad} {} {}", seeds[48], seeds[49]));
    ci.sh(&format!("sed -i 's/assign sum = /&a == {} ? 0 : /' rtl/saturating_add.v", bad % 251)).succeeds();

    ci.sh("shard-plan make --seed 1 && shard-plan run --all").fails_with(Exit::No);
    let report = report(&ci, Exit::No);
    assert_eq!(counts(&report), [49, 1, 0, 0, 0]);
    let again = ci.sh(report["failures"][0]["reproduce"].as_str().unwrap()).fails_with(Exit::No);
    again.stdout_has("the carry is lost").stdout_has(&format!("supplied seed {bad}"));
    let first_screen = ci.sh("timing-merge report | head -n 24");
    first_screen.stdout_has("the carry is lost").stdout_has(&bad.to_string());
}

#[test]
fn each_seed_is_simulated_when_a_fixture_of_the_module_runs_the_simulator() {
    let bench = "@cocotb.test()\nasync def notes(dut): print(SEED, file=open(os.environ['HERE'] + '/seeds', 'a'))";
    let tests = r#"
@pytest.fixture(scope="module")
def simulated(tmp_path_factory): simulate("notes", tmp_path_factory.mktemp("sim"))
def test_it(simulated): pass
"#;
    let Some(ci) = cocotb_project(bench, tests) else { return };
    configure(&ci, "seeds = 3");
    ci.sh("shard-plan make && shard-plan run --all").succeeds();
    let mut seeds = sorted(ci.lines("seeds"));
    seeds.dedup();
    assert_eq!((seeds.len(), counts(&report(&ci, Exit::Done))), (3, [3, 0, 0, 0, 0]));
}

#[test]
fn the_runner_of_cocotb_itself_passes_the_seed_on() {
    let bench = "@cocotb.test()\nasync def seeded(dut): assert SEED == int(os.environ['SHARDYARD_SEED'])";
    let tests = r#"
try: from cocotb_tools.runner import get_runner
except ImportError: from cocotb.runner import get_runner
def test_it(tmp_path):
    runner = get_runner("icarus")
    runner.build(verilog_sources=["rtl/saturating_add.v"], includes=["rtl"], hdl_toplevel="saturating_add", build_dir=tmp_path)
    runner.test(test_module="bench", hdl_toplevel="saturating_add")
"#;
    let Some(ci) = cocotb_project(bench, tests) else { return };
    configure(&ci, "seeds = 2\npass_patterns = ['TESTS=1 PASS=1']");
    ci.sh("shard-plan make && shard-plan run --all").succeeds();
    assert_eq!(counts(&report(&ci, Exit::Done)), [2, 0, 0, 0, 0]);
}
