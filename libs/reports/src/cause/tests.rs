use super::*;

const EXITED: &str = "exited with status 1";

#[test]
fn each_tool_s_errors_are_known() {
    for line in [
        "ERROR: [Synth 8-439] module 'fifo' not found",
        "Abnormal program termination (11)",
        "Error (12006): Node instance \"u0\" instantiates undefined entity",
        "top.v:3: ERROR: syntax error, unexpected TOK_ID",
        "ERROR: Max frequency for clock 'clk': 41.20 MHz (FAIL at 50.00 MHz)",
        "%Error-WIDTH: top.sv:3:5: Operator ASSIGN expects 8 bits",
        "tb.vhd:9:5:@20ns:(assertion failure): widths differ",
        "tb.vhd:9:5: no declaration for \"b\"",
        "FATAL: tb.v:7: no answer",
        "    20.00ns ERROR    cocotb.regression    Failed to import",
        "40 ns - check - ERROR - Equality check failed",
        "UVM_ERROR @ 100 ns: scoreboard mismatch",
        "# ** Error: (vsim-3033) Instantiation failed",
        "Error-[NOA] Null object access",
        "\"tb.sv\", 9: tb.a1: started at 10ns failed at 20ns",
        "xmsim: *E,ASRTST: assertion has failed",
        "Licensed number of users already reached. (-4,342)",
        "loader: line 309:  2541 Killed                  \"$RDI_PROG\" \"$@\"",
        "Out of memory: Killed process 12 (vivado)",
        "top.cpp:12:3: fatal error: hls_stream.h: No such file",
        "ModuleNotFoundError: No module named 'onnx'",
        "\x1b[31mERROR:\x1b[0m red",
        "INFO     cocotb:simulator.py:305        AssertionError: wrong",
    ] {
        assert!(kind_of(line).is_some_and(Kind::is_error), "{line}");
    }
}

#[test]
fn counts_of_none_scripts_and_remarks_are_no_errors() {
    for line in [
        "UVM_ERROR :    0",
        "# UVM_FATAL :    0",
        "Number of caught UVM_ERROR reports   :    0",
        "0 Errors encountered.",
        "Info: Quartus Prime Fitter was successful. 0 errors, 2 warnings",
        "# Errors: 0, Warnings: 0",
        "INFO: max_error: 0.1",
        "# puts \"ERROR: if it fails\"",
        "Killed 3 mutants",
        "the run started at 10:00",
        "tb.vhd:9:5:@20ns:(report note): all is well",
    ] {
        assert!(!is_error_line(line), "{line}");
    }
}

#[test]
fn the_first_cause_is_preferred_to_its_summary_and_to_a_warning() {
    let detail = "CRITICAL WARNING: [Timing 38-282] late\nERROR: [Common 17-39] 'a' failed due to earlier errors.\n\
                  ERROR: [Synth 8-439] no fifo\nUVM_ERROR :    2\nmake: *** [all] Error 1";
    assert_eq!(explain("t", EXITED, detail).lines, ["ERROR: [Synth 8-439] no fifo"]);
    let source = "    def test():\n        error: str = run()\n>       fail()\nE       ValueError: no such width";
    assert_eq!(causes("t", "ValueError: no such width", source).len(), 1);
}

#[test]
fn a_cause_is_the_same_in_another_build_machine_and_checkout() {
    for (a, b) in [
        ("ERROR: /tmp/x1/tb.v:7: got 3f, expected ff", "ERROR: /home/ci/ws@2/tb.v:7: got  a, expected 10"),
        ("ERROR: one#1 with seed 17 is off by -1.5 at 20 ns", "ERROR: two#9 with seed 4 is off by 2 at 1 us"),
        (
            "UVM_ERROR sb.sv(40) @ 100: uvm_test_top.env.rx [CMP] 'h1f != 'hab",
            "UVM_ERROR sb.sv(40) @ 7: uvm_test_top.env.lane[2].tx [CMP] 'hc != 'h0",
        ),
        (
            "ERROR: no answer from 27000@lic1 on host alpha (pid 7)",
            "ERROR: no answer from 2100@b.c on host beta (pid 81)",
        ),
        ("ERROR: cannot write /tmp/tmpab_x9qzk.v in /w/a", "ERROR: cannot write /scratch/tmpzzkqwe.v in /b"),
        ("a.vhd:9:5:@20ns:(assertion error): é", "src/a.vhd:9:5:@1500ps:(assertion error): é"),
    ] {
        let cause = causes("one#1", EXITED, a);
        assert_eq!(cause, causes("two#9", EXITED, b));
        assert!(cause[0].says_something, "{a}");
    }
    let at = |message, line| causes("t", message, &format!("t.py:{line}: AssertionError\n-- Captured log --\nbye"));
    assert_eq!(at("assert 1 == 2", 7), at("assert 3 == 4", 7));
    assert_ne!(at("assert False", 7), at("assert False", 9));
    assert_eq!(causes("t::a", "no licence for a after 31s", "t.py:1"), causes("t::b", "no licence for b after 2s", ""));
}

#[test]
fn different_assertions_stay_different() {
    for form in [
        "ERROR: tb.v:?: mismatch",
        "ERROR: [Synth 8-?] failed",
        "# ** Error: Assertion error.\n#    Time: 10 ns Started: 10 ns  Scope: tb File: tb.sv Line: ?",
        "xmsim: *E,ASRTST: (time 5 NS) Assertion tb.dut.a? has failed",
        "Error: \"tb.sv\", ?: tb: at time 5 ns\nmismatch",
        "a.cc:?: Failure\nExpected equality of these values:",
        "  File \"/w/t.py\", line ?, in adds\n    assert a == b\nAssertionError: assert 1 == 2",
        "ModuleNotFoundError: No module named 'a.b.v?'",
    ] {
        let of = |number| explain("t", EXITED, &form.replace('?', number));
        assert_ne!(of("7").signature, of("9").signature, "{form}");
    }
    assert_ne!(causes("t", "assert 1 == 2", ""), causes("t", "assert 3 == 4", ""));
    assert_ne!(causes("t", "Failed", "disk full\nbye"), causes("t", "Failed", "timing not met\nbye"));
}

#[test]
fn a_status_a_signal_or_a_timeout_says_nothing() {
    for message in
        [EXITED, "was killed by signal 9", "timed out after 20m", "was silent for 15m", "Bazel says FAILED", ""]
    {
        for detail in ["", "bye", "Segmentation fault (core dumped)", "make: *** [all] Error 1"] {
            let causes = causes("t", message, detail);
            assert!(!causes.is_empty() && causes.iter().all(|it| !it.says_something), "{causes:?}");
        }
    }
    let says =
        |message, detail: &str| causes("t", message, detail).iter().map(|it| it.says_something).collect::<Vec<_>>();
    assert_eq!(says("timed out after 20m", "ERROR: no board"), [true, false]);
    assert_eq!(
        says(EXITED, &format!("{}ERROR: no board", "ERROR: off by 1\nERROR: off by 2\n".repeat(200))),
        [true, true]
    );
}

proptest::proptest! {
    #[test]
    fn any_text_has_a_cause(id in "[a#1:é]{0,4}", text in "(ERROR: |assert|a\\.v|[ -~é\n]){0,60}") {
        assert!(!causes(&id, &text, &text).is_empty());
    }
}

/// The lead and the seed of `output`, which must be the same in what is kept of it.
#[track_caller]
fn lead_of(output: &str) -> (String, Option<Seed>) {
    let mut findings = Findings::new(8);
    output.lines().for_each(|line| findings.line(line));
    let last_lines = Vec::from_iter(output.lines()).rchunks(3).next().unwrap().join("\n");
    let kept = format!("{}\n{GAP}\n{last_lines}", findings.kept_lines().join("\n"));
    let [whole, kept] =
        [output, &kept].map(|detail| explain("t", EXITED, detail)).map(|it| (it.lines.join("\n"), it.seed));
    assert_eq!(whole, kept);
    whole
}

#[test]
fn a_cocotb_failure_leads_with_its_test_time_place_and_seed() {
    let output = r#"0.00ns INFO     cocotb    Seeding Python random module with 17
        0.00ns INFO     cocotb.regression    running fine (1/5)
        1.00ns INFO     cocotb.regression    fine passed
        4.00ns INFO     cocotb.regression    names failed
            Traceback (most recent call last):
              File "/w/bench.py", line 14, in names
                dut.nope.value = 1
              File "/v/site-packages/cocotb/handle.py", line 370, in __getattr__
                raise AttributeError(name)
            AttributeError: no object named nope
        5.00ns WARNING  cocotb.regression    bench.own failed
              File "/w/bench.py", line 20, in own
                raise Mismatch
            bench.Mismatch
        6.00ns INFO     cocotb.regression    lucky failed: passed but we expected a failure
        7.00ns INFO     cocotb.regression    bare failed
              File "/w/bench.py", line 3, in check
                assert a == 1
                       ^^^^^^
            AssertionError"#;
    let lead = "cocotb test names, at 4.00ns, /w/bench.py:14, seed 17\nAttributeError: no object named nope\n\
                cocotb test bench.own, at 5.00ns, /w/bench.py:20, seed 17\nbench.Mismatch\n\
                cocotb test lucky, at 6.00ns, seed 17\n\
                6.00ns INFO     cocotb.regression    lucky failed: passed but we expected a failure\n\
                cocotb test bare, at 7.00ns, /w/bench.py:3, seed 17\nassert a == 1\nAssertionError";
    assert_eq!(lead_of(output), (lead.into(), Some(Seed::Cocotb("17".into()))));
    let hung = Vec::from_iter(output.lines().take(2)).join("\n");
    assert_eq!(lead_of(&hung).0, "cocotb test fine, seed 17");
    assert!(!causes("t", "timed out after 5m", &hung)[0].says_something);
    assert_eq!(causes("t", EXITED, output), causes("t", EXITED, &output.replace("17", "4").replace("4.00", "9.50")));
}

#[test]
fn so_do_those_of_vunit_and_uvm() {
    let vunit = "Seed for lib.tb.sums: 131aa9b3966b0c7c\n  40000000 fs - check -   ERROR - Got 3. Expected 4.\n\
                 core_pkg.vhd:85:7:@40ns:(report failure): Stop simulation on log level error\n\
                 from: vunit_lib.check_pkg.check_equal at check.vhd:4338\n\
                 from: lib.helpers.expect at helpers.vhd:8\nfrom: process lib.tb(test).P0 at tb.vhd:30";
    let lead = "at 40 ns, helpers.vhd:8, seed 131aa9b3966b0c7c\n40000000 fs - check -   ERROR - Got 3. Expected 4.";
    assert_eq!(lead_of(vunit), (lead.into(), Some(Seed::Vunit("131aa9b3966b0c7c".into()))));
    assert_ne!(explain("t", EXITED, vunit).signature, explain("t", EXITED, &vunit.replace(":8", ":9")).signature);

    let errors =
        "UVM_ERROR sb.sv(40) @ 100: uvm_test_top.sb [CMP] lost\nUVM_FATAL sb.sv(52) @ 900: uvm_test_top [END] no";
    for seed in ["# Sv_Seed = ", "NOTE: automatic random seed used: ", "SVSEED set randomly from command line: "] {
        let output = |value| format!("{seed}{value}\nUVM_INFO @ 0: reporter [RNTST] Running test burst...\n{errors}");
        let lead = format!("UVM test burst, seed 42\n{errors}");
        assert_eq!(lead_of(&output("42")), (lead, Some(Seed::Simulator("42".into()))));
        assert_eq!(lead_of(&output("$(date) 1")).1, None);
    }
}
