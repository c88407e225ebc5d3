//! `test_timeout`, `silence_timeout`, the patterns and seeds: with `each` and Icarus, on steps, and with nextest and Bazel.

use common::Exit;
use serde_json::Value;

use super::{counts, project, report, take_ran};
use crate::examples::with_bazel;
use crate::harness::{Sandbox, have, is_alive};

const BENCH: &str = r#"module tb;
  reg clock = 0;
  integer seed;
  initial begin
    if ($test$plusargs("hangs")) begin
      $display("waiting for ready"); $fflush;
      forever #1 clock = !clock;
    end
    if ($test$plusargs("fails")) $error("sum is 3, not 4");
    if ($test$plusargs("quits")) $finish;
    if ($value$plusargs("seed=%d", seed) && seed == `BAD_SEED) $error("fifo overflowed");
    repeat (2000) $display("a line of an ordinary log");
    $display("TEST PASSED");
  end
endmodule
"#;

const SIMULATE: &str = r#"echo "$SHARDYARD_TEST" >>ran
case $SHARDYARD_TEST in
disabled) echo '<testsuite><testcase name="t"><skipped/></testcase></testsuite>' >"$SHARDYARD_RESULTS/r.xml"; echo TEST PASSED ;;
hangs) setsid vvp -n tb.vvp +hangs & echo $! >pid; wait ;;
crashes) ulimit -c 0; vvp -n tb.vvp +hangs & kill -SEGV $!; wait $! ;;
*) vvp -n tb.vvp "+$SHARDYARD_TEST" "+seed=${SHARDYARD_SEED:-1}" ;;
esac"#;

const PATTERNS: &str = "fail_patterns = ['^ERROR: ']\npass_patterns = ['^TEST PASSED$']";

fn with_icarus(tests: &str, keys: &str) -> Option<Sandbox> {
    let ci = have("iverilog").then(|| project(tests, &format!("[[stage]]\nname = 'sim'\n{keys}")))?;
    ci.write("tb.v", BENCH);
    ci.script("bin/one-test", SIMULATE);
    ci.sh("iverilog -g2012 -DBAD_SEED=0 -o tb.vvp tb.v").succeeds();
    Some(ci)
}

/// All that the report says of the failure of `id`.
#[track_caller]
fn assert_failure_has(report: &Value, id: &str, texts: &[&str]) {
    let failure = report["failures"].as_array().unwrap().iter().find(|it| it["id"] == id);
    let failure = failure.unwrap_or_else(|| panic!("{id} has not failed: {report:#}")).to_string();
    assert!(texts.iter().all(|text| failure.contains(text)), "expected {texts:?} in {failure}");
}

#[test]
fn simulations_that_pass_fail_are_disabled_crash_hang_or_quit_each_get_their_result_in_one_shard() {
    let tests = "{\"id\": \"hangs\", \"timeout\": \"2s\"}\npasses\nfails\ndisabled\ncrashes\nquits\n";
    let Some(ci) = with_icarus(tests, &format!("test_timeout = '2m'\n{PATTERNS}")) else { return };
    ci.sh("vvp -n tb.vvp +fails").succeeds();
    ci.sh("shard-plan make --shards 1; shard-plan run --all").fails_with(Exit::No);
    let found = report(&ci, Exit::No);
    assert_eq!(counts(&found), [1, 4, 1, 0, 0]);
    assert_failure_has(&found, "fails", &["sum is 3, not 4"]);
    assert_failure_has(&found, "crashes", &["status 139"]);
    assert_failure_has(&found, "hangs", &["timed out after 2s", "waiting for ready"]);
    assert_failure_has(&found, "quits", &["no line that matches '^TEST PASSED$'"]);
    assert!(!is_alive(ci.read("pid").trim().parse().unwrap()));
}

#[test]
fn one_bad_seed_in_fifty_stays_red_under_retries_and_its_line_reproduces_it() {
    let Some(ci) = with_icarus("fifo", &format!("seeds = 50\nretries = 2\n{PATTERNS}")) else { return };
    // The design breaks for whichever seed comes first.
    let once = r#"[ -e bad ] || { echo "$SHARDYARD_SEED" >bad; iverilog -g2012 "-DBAD_SEED=$SHARDYARD_SEED" -o tb.vvp tb.v; }"#;
    ci.script("bin/one-test", &format!("{once}\n{SIMULATE}"));
    ci.sh("shard-plan make --shards 1 --workers 1; shard-plan run --all").fails_with(Exit::No);
    let found = report(&ci, Exit::No);
    assert_eq!((counts(&found), take_ran(&ci)), ([49, 1, 0, 0, 0], ["fifo"; 52].join(" ")));
    let page = ci.sh("timing-merge report").fails_with(Exit::No).stdout;
    let first_screen = page.lines().take(24).collect::<String>();
    assert!(first_screen.contains("fifo overflowed") && first_screen.contains(ci.read("bad").trim()), "{page}");
    ci.sh(found["failures"][0]["reproduce"].as_str().unwrap()).stdout_has("fifo overflowed");
}

#[test]
fn a_silent_test_fails_though_it_then_exits_0_and_is_retried_but_dots_are_not_silence() {
    let ci = project("dots mute once", "[[stage]]\nname = 'sim'\nsilence_timeout = '2s'\nretries = 1\nworkers = 3");
    let hang = "trap 'exit 0' TERM; printf 'half a line'; sleep 600 & wait";
    let dots = "for _ in $(seq 30); do printf .; sleep 0.1; done";
    let cases = format!("dots) {dots} ;; mute) {hang} ;; once) [ -e tried ] || {{ touch tried; {hang}; }} ;;");
    ci.script("bin/one-test", &format!("echo $SHARDYARD_TEST >>ran; case $SHARDYARD_TEST in {cases} esac"));
    ci.sh("shard-plan make --shards 1; shard-plan run --all").fails_with(Exit::No);
    let found = report(&ci, Exit::No);
    assert_eq!(
        (take_ran(&ci), &found["failed"], &found["flaky"]),
        ("dots mute mute once once".into(), &1.into(), &1.into())
    );
    assert_failure_has(&found, "mute", &["was silent for 2s", "half a line"]);
}

#[test]
fn a_step_is_held_to_its_silence_and_its_patterns_and_its_after_is_not() {
    for (step, failure) in [
        ("echo routing; sleep 600", Some("the step was silent for 2s")),
        ("echo ERROR: no route; seq 9000; echo TEST PASSED", Some("ERROR: no route")),
        ("echo done", Some("no line that matches")),
        ("echo TEST PASSED", None),
    ] {
        let ci = Sandbox::new().in_build("soc", "7");
        let keys = format!("step = '{step}'\nafter = 'true'\nsilence_timeout = '2s'\n{PATTERNS}");
        ci.write("shardyard.toml", format!("[[stage]]\nname = 'synth'\n{keys}"));
        let exit = failure.map_or(Exit::Done, |_| Exit::No);
        ci.sh("shard-plan make; shard-plan run --all").fails_with(exit);
        ci.sh("timing-merge report").fails_with(exit).stdout_has(failure.unwrap_or_default());
    }
}

#[test]
fn nextest_and_bazel_refuse_all_but_the_timeout() {
    for runner in ["nextest", "bazel"] {
        for key in ["silence_timeout = '1m'", "fail_patterns = ['a']", "pass_patterns = ['a']", "seeds = 2"] {
            let ci = Sandbox::new();
            ci.write("shardyard.toml", format!("runner = '{runner}'\n[[stage]]\nname = 'unit'\n{key}"));
            ci.sh("shard-plan make").fails_with(Exit::Code(65)).stderr_has("cannot honour");
        }
    }
}

#[test]
fn nextest_stops_a_test_at_our_timeout_whatever_the_profile_says() {
    if !have("cargo-nextest") {
        return;
    }
    let rustup = std::env::var("RUSTUP_HOME").unwrap_or_else(|_| format!("{}/.rustup", std::env::var("HOME").unwrap()));
    let ci = Sandbox::new().with("RUSTUP_HOME", &rustup);
    ci.write("Cargo.toml", "[package]\nname = 'calc'\nversion = '0.1.0'\nedition = '2021'\n[workspace]");
    let hangs = r#"#[test] fn hangs() { println!("waiting for {}", "ready"); loop { std::thread::park() } }"#;
    ci.write("src/lib.rs", format!("#[test] fn passes() {{}}\n{hangs}"));
    let patient = |name| format!("[[profile.{name}.overrides]]\nfilter = 'all()'\nslow-timeout = '1h'\n");
    ci.write(".config/nextest.toml", patient("default") + &patient("ci"));
    ci.write("shardyard.toml", "runner = 'nextest'\n[[stage]]\nname = 'unit'\ntest_timeout = '2s'");
    for profile in ["default", "ci"] {
        ci.sh(&format!("export NEXTEST_PROFILE={profile}; shard-plan make --shards 1; shard-plan run --all"))
            .fails_with(Exit::Code(100));
        let found = report(&ci, Exit::No);
        assert_eq!(counts(&found), [1, 1, 0, 0, 0]);
        assert_failure_has(&found, "calc hangs", &["timed out after 2s", "waiting for ready"]);
    }
}

#[test]
fn bazel_stops_a_test_at_our_timeout() {
    let Some(ci) = with_bazel() else { return };
    let rule = "def _hang(ctx):\n    ctx.actions.write(ctx.outputs.executable, \
                '#!/bin/sh\\necho waiting for ready; sleep 600', is_executable = True)\n\
                hang_test = rule(implementation = _hang, test = True)";
    ci.write("w/rules.bzl", rule);
    ci.write("w/MODULE.bazel", "");
    ci.write("w/.bazelrc", "test --spawn_strategy=local");
    ci.write("w/BUILD", "load('//:rules.bzl', 'hang_test')\nhang_test(name = 'hangs', timeout = 'eternal')");
    ci.write("w/shardyard.toml", "runner = 'bazel'\n[[stage]]\nname = 'unit'\ntest_timeout = '1500ms'");
    ci.sh("cd w; echo //:hangs >list; shard-plan make --tests list; shard-plan run --all").fails_with(Exit::Code(3));
    let found = ci.sh("cd w; timing-merge report --format json").fails_with(Exit::No).json();
    assert_failure_has(&found, "//:hangs", &["timed out after 2s", "waiting for ready"]);
}

#[test]
fn a_simulator_s_own_error_fails_a_test_or_a_step_unless_the_stage_has_its_own_patterns() {
    let Some(ci) = with_icarus("passes fails", "[[stage]]\nname = 'smoke'\nstep = 'vvp -n tb.vvp +fails'") else {
        return;
    };
    ci.sh("shard-plan make; shard-plan run sim-1").fails_with(Exit::No);
    ci.sh("shard-plan run smoke-1").fails_with(Exit::No);
    let found = report(&ci, Exit::No);
    assert_eq!(counts(&found)[..2], [1, 1]);
    for id in ["fails", "smoke-1"] {
        assert_failure_has(&found, id, &["a simulator's error: ERROR: tb.v:9: sum is 3, not 4"]);
    }
    for keys in ["fail_patterns = []", "fail_patterns = ['MISMATCH']"] {
        let Some(ci) = with_icarus("fails", keys) else { return };
        ci.sh("shard-plan make; shard-plan run --all").succeeds();
    }
}

#[test]
fn only_a_simulator_s_unmistakable_lines_fail_a_test() {
    if !have("iverilog") || !have("ghdl") {
        return;
    }
    let icarus = |body: &str| {
        format!("echo 'module tb; initial begin {body} end endmodule' >tb.v; iverilog -g2012 tb.v; vvp a.out")
    };
    let ghdl = |severity: &str| {
        let body = format!("process begin report \"ERROR: x\" severity {severity}; wait; end process;");
        format!("echo 'entity tb is end; architecture a of tb is begin {body} end;' >tb.vhd; ghdl -c tb.vhd -r tb")
    };
    let prints = |line: &str| format!("echo '{line}'");
    let scripts = [
        (icarus("assert (0);"), true),
        (icarus(r#"$display("ERROR: tb.v:1: injected"); $warning("late"); $info("done");"#), false),
        (ghdl("error"), true),
        (ghdl("warning"), false),
        (prints("UVM_ERROR :    2"), true),
        (prints("# UVM_FATAL :    1"), true),
        (prints("UVM_ERROR :    0\nNumber of demoted UVM_ERROR reports  :    3"), false),
        (prints("   ** TESTS=2 PASS=1 FAIL=1 SKIP=0   120.00   0.22   539.90  **"), true),
        (prints("   ** TESTS=2 PASS=2 FAIL=0 SKIP=0   120.00   0.22   539.90  **"), false),
        (prints("# ** Error: sum is 3"), true),
        (prints("Error: \"tb.sv\", 9: tb.a1: at time 5 ns"), true),
        (prints("xmsim: *E,ASRTST (./tb.sv,9): (time 5 NS) Assertion tb.a1 has failed"), true),
        (prints("[5] %Error: tb.sv:9: Assertion failed in TOP.tb: sum is 3"), true),
    ];
    let ci = project(&(0..scripts.len()).map(|at| format!("{at:02}\n")).collect::<String>(), "");
    ci.script("bin/one-test", "sh -e t/$SHARDYARD_TEST");
    scripts.iter().enumerate().for_each(|(at, (script, _))| ci.write(&format!("t/{at:02}"), script));
    ci.sh("shard-plan make; shard-plan run --all").fails_with(Exit::No);
    let found = report(&ci, Exit::No);
    for (at, (script, fails)) in scripts.iter().enumerate() {
        let failure = found["failures"].as_array().unwrap().iter().find(|it| it["id"] == format!("{at:02}"));
        let is_by_simulator = failure.map(|it| it["message"].as_str().unwrap().contains("a simulator's error"));
        assert_eq!(is_by_simulator, fails.then_some(true), "{script}: {failure:?}");
    }
}
