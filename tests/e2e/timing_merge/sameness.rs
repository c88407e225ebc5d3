//! When a branch's failure is the trunk's. Each test here has a trunk and a branch in checkouts of their own.

use std::collections::BTreeMap;

use common::Exit;
use serde_json::Value;

use crate::harness::{Random, Sandbox, have, python};

/// A test's shell script on the trunk and on the branch, and whether the two fail in the same way.
type Pair = (String, String, bool);

/// Fails the tests on the trunk and then on a branch, which must excuse just those that are the same.
#[track_caller]
fn check(ci: &Sandbox, pairs: &[Pair]) -> Value {
    let build = |checkout: &str, settings: &str, script: fn(&Pair) -> &String| {
        let top =
            "name = 'chip'\nrunner = 'each'\ncollect = 'ls t'\ncommand = 'sh t/$SHARDYARD_TEST'\nexcuse = ['known']";
        ci.write(&format!("{checkout}/shardyard.toml"), format!("{top}\n[[stage]]\nname = 'sim'\nworkers = 2"));
        pairs.iter().enumerate().for_each(|(at, pair)| ci.write(&format!("{checkout}/t/{at}"), script(pair)));
        let steps = "shard-plan make >&2; shard-plan run --all >&2 || :; timing-merge update; timing-merge report --format json";
        ci.sh(&format!("cd {checkout}; export SHARDYARD_JOB=soc {settings}; {steps}")).fails_with(Exit::No).json()
    };
    build("first", "SHARDYARD_BUILD=9 SHARDYARD_COMMIT=c1 SHARDYARD_BRANCH=main", |pair| &pair.0);
    let report = build("ws/second", "SHARDYARD_BUILD=10 SHARDYARD_COMMIT=c2 SHARDYARD_BRANCH=topic", |pair| &pair.1);
    let failures = report["failures"].as_array().unwrap();
    let failures: BTreeMap<&str, &Value> = failures.iter().map(|it| (it["id"].as_str().unwrap(), it)).collect();
    for (at, (trunk, branch, is_same)) in pairs.iter().enumerate() {
        let failure = failures.get(&*at.to_string()).unwrap_or_else(|| panic!("it passed: {branch}"));
        let found =
            [failure["excused"] == true, failure["history"] == "known", failure["trunk_fails_differently"] != true];
        assert_eq!(found, [*is_same; 3], "trunk:\n{trunk}\nbranch:\n{branch}\n{failure:#}");
    }
    report
}

#[test]
fn a_failure_that_only_looks_like_the_trunk_s_is_new() {
    let errors =
        |count| format!("for n in $(seq {count}); do echo \"ERROR: lane $n\"; done; yes tail | head -5000; exit 1");
    let prints = |text: &str| format!("printf '{text}\\n'; exit 1");
    let uvm = |place| prints(&format!("UVM_ERROR sb.sv(40) @ 100: uvm_test_top.env.{place}.sb [CMP] mismatch"));
    let raises =
        |name| format!("printf 'def {name}():\\n  raise ValueError(\"no such width\")\\n{name}()' | python3 -");
    let blocks = |dma| prints(&format!("ERROR: a block failed\\nuart: FAILED\\ndma: {dma}"));
    let exits = |status| format!("echo 'ERROR: wrong parity'; exit {status}");
    let (error, remark) = ("echo 'ERROR: wrong parity'", "echo 'ERROR: giving up' >&2");
    let pairs = [
        (errors(9), errors(10), false),
        (errors(9), errors(9), true),
        (uvm("uart"), uvm("dma"), false),
        (prints("ERROR: 1 mismatches"), prints("ERROR: 100 mismatches"), false),
        (prints("ERROR: 228 LUTs is over the limit"), prints("ERROR: 404 LUTs is over the limit"), false),
        (blocks("ok"), blocks("FAILED"), false),
        (raises("read"), raises("write"), false),
        (raises("read"), raises("read"), true),
        (exits(1), exits(2), false),
        (format!("{error}; sleep 0.1; {remark}; exit 1"), format!("{remark}; sleep 0.1; {error}; exit 1"), true),
    ];
    let ci = Sandbox::new();
    check(&ci, &pairs);
    ci.sh("cd ws/second; SHARDYARD_JOB=soc SHARDYARD_BUILD=10 timing-merge report")
        .stdout_has("the trunk fails it too, differently");
}

/// A line that a test may print. What it says follows from `said`, and all else from `noise`.
fn line(form: u64, said: u64, noise: &mut Random) -> String {
    let (time, pointer) = (noise.below(100_000), 0x7f00_0000_0000 + noise.below(1 << 30));
    match form {
        0 => format!("{time:>9}.00ns ERROR    lane{said} stalled"),
        1 => format!("UVM_ERROR sb.sv(40) @ {time}: uvm_test_top.env.port{said}.sb [CMP] mismatch"),
        2 => format!("$(date -d @{time}000) $(hostname): {said} mismatches"),
        3 => format!("<Driver at {pointer:#x}> got {said:#x}"),
        4 => format!("$PWD/rtl/fifo.v:{said}: note in $(mktemp -u)"),
        5 => format!("seed={time} wrote $SHARDYARD_RESULTS/wave{said}.vcd in {}.{}s", time % 100, time % 7),
        6 => format!("$(date -Iseconds -d @{time}000) slack -0.{said} ns"),
        _ => format!("$(mktemp -u)/block{said}/top.v is done"),
    }
}

#[test]
fn any_one_change_is_never_excused_and_times_addresses_and_temporary_names_always_are() {
    let mut random = Random(22);
    let pair = |round: u64| {
        let lines: Vec<[u64; 3]> = (0..1 + random.below(12)).map(|_| [8, 500, 2].map(|it| random.below(it))).collect();
        let (mut changed, at) = (lines.clone(), random.below(lines.len() as u64) as usize);
        match round % 6 {
            0 | 1 => changed[at][1] += 1 + random.below(500),
            2 => _ = changed.remove(at),
            3 => changed.insert(at, lines[at]),
            _ => {}
        }
        let filler = format!("yes 'an ordinary line' | head -{}", random.below(3) * 10_000);
        let mut script = |lines: &[[u64; 3]]| {
            let echo = |&[form, said, stream]: &[u64; 3]| {
                format!("echo \"{}\" >&{}\n", line(form, said, &mut random), stream + 1)
            };
            format!("echo 'ERROR: wrong parity'\n{}{filler}; exit 1", lines.iter().map(echo).collect::<String>())
        };
        (script(&lines), script(&changed), lines == changed)
    };
    check(&Sandbox::new(), &(0..90).map(pair).collect::<Vec<_>>());
}

const COCOTB_TESTS: &str = r#"import os, tempfile, cocotb
from cocotb.triggers import Timer
SLOW, SUM, WAIT = os.environ["KNOBS"].split()

async def work(name):
    cocotb.log.info("%s writes %s", object(), tempfile.mktemp())
    await Timer(9000 if SLOW == name else int(WAIT), "ns")

@cocotb.test(timeout_time=2000, timeout_unit="ns")
async def uart(dut):
    await work("uart")

@cocotb.test(timeout_time=2000, timeout_unit="ns")
async def dma(dut):
    await work("dma")

@cocotb.test()
async def adds(dut):
    await work("adds")
    assert int(SUM) == 4, f"the sum is {SUM}"
"#;

#[test]
fn real_failures_of_cocotb_are_told_apart() {
    for variable in ["SHARDYARD_TEST_HDL_PYTHON", "SHARDYARD_TEST_COCOTB_2_PYTHON"] {
        let Some(python) = python(variable).filter(|_| have("iverilog")) else { continue };
        let (ci, mut random) = (Sandbox::new(), Random(22));
        ["first", "ws/second"].iter().for_each(|checkout| ci.write(&format!("{checkout}/bench.py"), COCOTB_TESTS));
        ci.write("dut.v", "`timescale 1ns/1ps\nmodule dut(input clock); endmodule\n");
        // cocotb's makefile works out the same command for each test, which takes longer than the test.
        let command = format!(
            "iverilog -o sim.vvp dut.v; PATH=$(dirname '{python}'):$PATH
             echo \"export PATH=$PATH TOPLEVEL=dut COCOTB_TOPLEVEL=dut MODULE=bench COCOTB_TEST_MODULES=bench PYTHONPATH=.\"
             echo \"export LIBPYTHON_LOC=$(cocotb-config --libpython) PYGPI_PYTHON_BIN='{python}'\"
             echo \"export GPI_USERS='$(cocotb-config --libpython);$(cocotb-config --pygpi-entry-point 2>/dev/null)'\"
             echo \"vvp -m $(cocotb-config --lib-name-path vpi icarus) $PWD/sim.vvp\""
        );
        let command = ci.sh(&command).succeeds().stdout;
        let mut script = |knobs: &str| {
            let (wait, seed) = (1 + random.below(1500), random.below(1 << 30));
            let results = "COCOTB_RESULTS_FILE=$SHARDYARD_RESULTS/results.xml";
            format!("export KNOBS='{knobs} {wait}' RANDOM_SEED={seed} {results}\n{command}")
        };
        let knobs = [("uart 3", "uart 3"), ("uart 4", "uart 4"), ("uart 4", "dma 4"), ("none 3", "none 5")];
        check(&ci, &knobs.map(|(trunk, branch)| (script(trunk), script(branch), trunk == branch)));
    }
}

const PSL_BENCH: &str = "library ieee; use ieee.std_logic_1164.all;
entity tb is generic (broken, half_period : natural); end;
architecture test of tb is
  signal clk : std_logic := '0';
  signal beat : natural := 0;
begin
  default clock is rising_edge(clk);
  no_overflow : assert never (broken = 1 and beat = 2);
  no_underflow : assert never (broken = 2 and beat = 2);
  process begin
    for count in 1 to 4 loop
      beat <= count;
      clk <= '0'; wait for half_period * 1 ns;
      clk <= '1'; wait for half_period * 1 ns;
    end loop;
    assert broken < 3 report \"the level is \" & to_string(broken) severity failure;
    wait;
  end process;
end;";

#[test]
fn real_failures_of_ghdl_are_told_apart() {
    if !have("ghdl") {
        return;
    }
    let (ci, mut random) = (Sandbox::new(), Random(22));
    ["first", "ws/second"].iter().for_each(|checkout| ci.write(&format!("{checkout}/tb.vhd"), PSL_BENCH));
    let mut script = |broken: u32| {
        format!(
            "source=$PWD/tb.vhd; cd $(mktemp -d -p .); ghdl -a --std=08 $source\n\
             ghdl --elab-run --std=08 tb -gbroken={broken} -ghalf_period={} --assert-level=error",
            1 + random.below(5000)
        )
    };
    let broken = [(1, 1), (1, 2), (3, 3), (3, 4)];
    check(&ci, &broken.map(|(trunk, branch)| (script(trunk), script(branch), trunk == branch)));
}
