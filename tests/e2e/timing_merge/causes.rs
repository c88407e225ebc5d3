//! A failure leads with what caused it.

use common::Exit;
use serde_json::{Value, json};

use super::{case, suite};
use crate::harness::{Ran, Sandbox};

pub fn report(ci: &Sandbox, arguments: &str) -> Ran {
    ci.sh(&format!("timing-merge report {arguments}")).fails_with(Exit::No)
}

pub fn failures(ci: &Sandbox, arguments: &str) -> Value {
    report(ci, &format!("--format json {arguments}")).json()["failures"].take()
}

/// A build whose one step runs `script` and fails.
pub fn step(script: &str, logs: &str) -> Sandbox {
    let ci = Sandbox::new().in_build("soc", "7");
    ci.script("bin/tool", &format!("mkdir -p logs\n{script}\nexit 1"));
    ci.write(
        "shardyard.toml",
        format!("name = \"chip\"\n[[stage]]\nname = \"synth\"\nstep = \"tool\"\nlogs = [{logs}]\n"),
    );
    ci.sh("shard-plan make").succeeds();
    ci
}

pub fn failed_with_log(log: &str) -> Sandbox {
    let ci = step("cp text logs/tool.log", "'logs/*.log'");
    ci.write("text", format!("starting\n{log}\n{}", "closing\n".repeat(50)));
    ci.sh("shard-plan run synth-1").fails_with(Exit::No);
    ci
}

fn leads_with(line: &str) {
    let ci = failed_with_log(&format!("{line}\nUVM_ERROR :    0\nmake: *** [all] Error 1"));
    assert_eq!(failures(&ci, "")[0]["cause_lines"], json!([line]));
    report(&ci, "").stdout_has(&format!("  synth-1\n    {line}\n")).stdout_has("logs/tool.log");
    report(&ci, "--format junit").stdout_has(&format!("message=\"{line}"));
}

#[test]
fn the_assertion_in_a_long_captured_log_comes_before_the_test_s_source() {
    let ci = Sandbox::new();
    let logged = |text: &str| format!("INFO     cocotb:simulator.py:305 {text}\n");
    let noise = logged("0.00ns INFO cocotb.regression running").repeat(200);
    let log = format!("{noise}{}{noise}", logged("     AssertionError: sum &lt; 3"));
    let failure = "<failure message='SystemExit: FAILED 4 tests.'>def test_adder():\n&gt;   run()</failure>";
    ci.write("r.xml", suite(&[case("t::test_adder", 1.0, &format!("{failure}<system-out>{log}</system-out>"))]));
    assert_eq!(failures(&ci, "r.xml")[0]["cause_lines"], json!(["AssertionError: sum < 3"]));
    for format in ["text", "markdown", "html", "junit"] {
        let page = report(&ci, &format!("--format {format} r.xml")).stdout;
        let at = |text| page.find(text).unwrap_or(usize::MAX);
        assert!(at("AssertionError: sum") < at("SystemExit").min(at("def test_adder")), "{page}");
    }
}

#[test]
fn failures_with_one_empty_message_are_told_apart_by_their_output() {
    let ci = Sandbox::new();
    for message in ["Failed", "", "Bazel says FAILED"] {
        for [a, b] in [["ERROR: too wide", "ERROR: too late"], ["too wide", "too late"]] {
            let failed = |id, said| {
                case(id, 1.0, &format!("<failure message='{message}'/><system-out>{said}\nbye</system-out>"))
            };
            ci.write("r.xml", suite(&[failed("one", a), failed("two", b)]));
            report(&ci, "r.xml").stdout_has("2 failures\n").stdout_has(a).stdout_has(b);
        }
    }
}

#[test]
fn a_crash_in_a_log_is_the_cause() {
    leads_with("Abnormal program termination (11)");
}

#[test]
fn a_critical_warning_is_the_cause_if_there_is_no_error() {
    leads_with("CRITICAL WARNING: [Timing 38-282] The design failed to meet the timing requirements.");
    leads_with("Critical Warning (332148): Timing requirements not met");
}

#[test]
fn a_simulator_s_assertion_is_the_cause() {
    leads_with("tb.vhd:9:5:@20ns:(assertion failure): widths differ");
    leads_with("40 ns - check - ERROR - Equality check failed");
    leads_with("20.00ns ERROR cocotb.regression Failed to import module");
}

#[test]
fn a_new_error_is_found_after_any_number_of_repeats_and_the_rest_are_counted() {
    let repeated = |line, n| format!("ERROR: tb.sv:{line}: tb.lane[{}].q got {n:x} at {n} ns\n", n % 4);
    let mut log: String = (0..5000).map(|n| repeated(40, n)).collect();
    log.extend((41..60).map(|line| repeated(line, 7)));
    let log = &failures(&failed_with_log(&log), "")[0]["logs"][0];
    assert_eq!(log["errors"][1], json!({"line": 5002, "text": repeated(41, 7).trim_end()}));
    assert_eq!((log["errors"].as_array().unwrap().len(), &log["more"]), (10, &json!(5009)));
}

#[test]
fn a_log_with_no_known_line_gives_its_name_and_its_end() {
    let ci = failed_with_log("nothing to see");
    report(&ci, "").stdout_has("end of ").stdout_has("logs/tool.log:\n      closing").never_says("starting");
}

#[test]
fn only_what_this_run_wrote_is_kept_whatever_the_dates() {
    let script = "echo 'ERROR: added' >>logs/all.log; echo 'ERROR: written anew' >logs/again.log\n\
                  echo 'ERROR: slow clock' >logs/new.log; touch -d 2001-01-01 logs/new.log";
    let ci = step(script, "'logs/*.log'");
    ["old", "future", "all", "again"].iter().for_each(|name| ci.write(&format!("logs/{name}.log"), "ERROR: stale\n"));
    ci.sh("touch -d '1 week ago' logs/old.log; touch -d tomorrow logs/future.log").succeeds();
    ci.sh("shard-plan run synth-1").fails_with(Exit::No);
    report(&ci, "")
        .stdout_has("ERROR: added")
        .stdout_has("ERROR: written anew")
        .stdout_has("slow clock")
        .never_says("stale");
}

#[test]
fn a_variable_in_logs_is_expanded_where_the_shard_runs() {
    let script = "mkdir -p \"$SCRATCH\"; echo 'ERROR: far' >\"$SCRATCH/a.log\"; echo 'ERROR: near' >logs/synth-1.log";
    let ci = step(script, "'$SCRATCH/*.log', '$NOWHERE/*.log', 'logs/${SHARDYARD_SHARD}.log'");
    ci.sh("SCRATCH=\"$PWD/s [1]/\" shard-plan run synth-1").fails_with(Exit::No).stderr_has("$NOWHERE is not set");
    report(&ci, "").stdout_has("ERROR: far").stdout_has("ERROR: near");
}

#[test]
fn thirty_failures_of_two_causes_fold_into_two_and_keep_their_seeds() {
    let ci = Sandbox::new().in_build("soc", "7");
    let script = r#"n=$SHARDYARD_SEED
case $SHARDYARD_TEST in
fifo) echo "ERROR: $PWD/tb.v:7: tb.lane[$((n % 4))].q lost $(printf %x $n) at $((n % 999)) ns, seed $n" ;;
*) echo "ERROR: $PWD/tb.v:9: $SHARDYARD_TEST is late by $((n % 77)) ns, pid $$" ;;
esac
echo "UVM_ERROR : 1"; exit 1"#;
    ci.script("bin/sim", script);
    ci.write("tests.txt", "fifo\nuart\nspi\n");
    ci.write(
        "shardyard.toml",
        "name = \"chip\"\nrunner = \"each\"\n[[stage]]\nname = \"sim\"\ncommand = \"sim\"\nseeds = 10\n",
    );
    ci.sh("shard-plan make --tests tests.txt --seed 1").succeeds();
    ci.sh("shard-plan run sim-1").fails_with(Exit::No);
    let failures = failures(&ci, "");
    for format in ["text", "markdown", "html", "junit"] {
        let page = report(&ci, &format!("--format {format}")).stdout;
        assert!(format == "junit" || page.contains("30 failures with 2 causes"), "{page}");
        for failure in failures.as_array().unwrap() {
            assert!(page.contains(&format!("(seed {}", failure["seed"].as_u64().unwrap())), "{page}");
        }
    }
}
