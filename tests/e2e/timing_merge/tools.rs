//! For each tool, the cause is the line that says why, with its place.

use serde_json::json;

use super::causes::{failed_with_log, failures, report, step};
use super::{case, suite};
use crate::harness::Sandbox;

/// The lines of `output` that begin with `!` are the cause, in a kept log, a step's output, and a long JUnit report.
fn is_explained(output: &str) {
    let wanted: Vec<&str> = output.lines().filter_map(|line| line.strip_prefix('!')).map(str::trim).collect();
    let output: String = output.lines().map(|line| format!("{}\n", line.trim_start_matches('!'))).collect();
    let logged = failed_with_log(&output);
    report(&logged, "").stdout_has(&format!("  synth-1\n    {}\n", wanted.join("\n    ")));

    let printed = step("cat text", "");
    let noise = "going on\n".repeat(500);
    printed.write("text", format!("{noise}{output}{noise}"));
    printed.sh("shard-plan run synth-1").fails_with(common::Exit::No);
    printed.write("r.xml", suite(&[failed("t", &format!("{noise}{output}{noise}"))]));
    for (ci, arguments) in [(&logged, ""), (&printed, ""), (&printed, "r.xml")] {
        assert_eq!(failures(ci, arguments)[0]["cause_lines"], json!(wanted), "{arguments}");
    }
}

fn failed(id: &str, output: &str) -> String {
    case(id, 1.0, &format!("<failure message='Failed'><![CDATA[{output}]]></failure>"))
}

#[test]
fn vivado_s_failed_command_is_the_cause_if_no_error_came_before_it() {
    is_explained(
        "CRITICAL WARNING: [Vivado 12-4739] set_false_path: no valid object
!ERROR: [Common 17-69] Command failed: File 'pins.xdc' does not exist

    while executing
\"read_xdc pins.xdc\"
!    (file \"build.tcl\" line 12)
INFO: [Common 17-206] Exiting Vivado",
    );
    is_explained(
        "!ERROR: [Common 17-69] Command failed: This design contains one or more cells for which bitstream generation is not permitted:
!soc_i/mac/core (<encrypted cellview>)",
    );
    is_explained(
        "!ERROR: [Place 30-58] IO placement is infeasible
ERROR: [Common 17-69] Command failed: Placer could not place all instances",
    );
}

#[test]
fn verilator_s_warning_is_the_cause_only_if_it_was_fatal() {
    is_explained(
        "%Warning-DECLFILENAME: lib.v:1:8: of an earlier run, which went on
!%Warning-WIDTH: alu.v:2:10: Operator ASSIGNW expects 4 bits on the Assign RHS
                        : ... In instance alu
    2 | assign o = i;
      |          ^
!%Warning-UNUSEDSIGNAL: alu.v:1:22: Bits of signal are not used: 'i'[7:4]
!%Error: Exiting due to 2 warning(s)
make: *** [Makefile:4: lint] Error 1",
    );
    is_explained("%Warning-WIDTH: alu.v:2:10: harmless\n!%Error: tb.sv:9: Assertion failed in TOP.tb: overflow");
}

#[test]
fn symbiyosys_s_failed_assertion_is_the_cause() {
    is_explained(
        "SBY  9:15:02 [fifo] engine_0: ##   0:00:00  BMC failed!
!SBY  9:15:02 [fifo] engine_0: ##   0:00:00  Assert failed in fifo: never_over
SBY  9:15:02 [fifo] engine_0: ##   0:00:00  Status: failed
SBY  9:15:02 [fifo] summary: engine_0 (smtbmc z3) returned FAIL
!SBY  9:15:02 [fifo] summary:   failed assertion fifo.never_over at fifo.sv:31.9-31.40 in step 5
SBY  9:15:02 [fifo] DONE (FAIL, rc=2)",
    );
}

#[test]
fn a_test_bench_s_last_words_are_the_cause_in_vitis_hls() {
    is_explained(
        "INFO: [SIM 211-2] *************** CSIM start ***************
   Generating csim.exe
!sample 12 is 7, and should be 9
!@E Simulation failed: Function 'main' returns nonzero value '1'.
ERROR: [SIM 211-100] 'csim_design' failed: nonzero return value.",
    );
    is_explained("!@E Simulation failed: SIGSEGV.\nERROR: [SIM 211-100] CSim failed with errors.");
    is_explained(
        "!fir.cpp:8:3: error: unknown type name 'tap'
ERROR: [SIM 211-100] 'csim_design' failed: compilation error(s).",
    );
}

#[test]
fn nvc_s_error_comes_with_its_place() {
    is_explained("!** Failure: 20ns+1: the queue is empty\n!   Process :tb:check at tb.vhd:41");
    is_explained("!** Error: no visible declaration for DEPTH\n!    > fifo.vhd:18\n    |\n 18 |   n := depth;");
    is_explained("!** Fatal: 5ns+0: Assertion Failure: late\n\tProcess :tb:line_7\n!\tFile tb.vhd, Line 9");
}

#[test]
fn uvvm_s_alert_comes_with_its_text_and_its_counts_are_no_errors() {
    for level in ["ERROR", "TB_FAILURE"] {
        is_explained(&format!(
            "UVVM: ==========
!UVVM: ***  {level} #1  ***
!UVVM:         270 ns   UART_VVC,1
!UVVM:                  check_value() => Failed. Was '0'. Expected '1'
!UVVM:                  the stop bit
UVVM:
UVVM: Simulator has been paused as requested after 1 {level}
UVVM: ==========
UVVM:                ERROR        :      1         0         0         *** ERROR ***
UVVM:                FAILURE      :      0         0         0         ok
UVVM:      >> Simulation FAILED, with unexpected serious alert(s)"
        ));
    }
}

#[test]
fn two_assertions_of_one_tool_are_two_causes() {
    let ci = Sandbox::new();
    for form in [
        "SBY 9:15:02 [fifo] engine_0: ##   0:00:00  Assert failed in fifo: fifo.sv:?.9-?.40",
        "** Failure: 20ns+1: Assertion violation\n   Process :tb:check at tb.vhd:?",
        "# UVVM: ***  ERROR #1  ***\n# UVVM:   270 ns   TB seq.\n# UVVM:   check_value() => Failed. uart?",
        "%Warning-WIDTH: alu.v:?:10: too wide\n%Error: Exiting due to 1 warning(s)",
    ] {
        ci.write(
            "r.xml",
            suite(&[("a", "7"), ("b", "9"), ("c", "9")].map(|(id, n)| failed(id, &form.replace('?', n)))),
        );
        report(&ci, "r.xml").stdout_has("3 failures with 2 causes");
    }
}
