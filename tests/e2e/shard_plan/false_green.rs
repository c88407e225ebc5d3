//! Every way in which a shard could seem to pass without having run its tests.

use common::Exit;

use super::{counts, held, planned, report, statuses};
use crate::harness::{Sandbox, is_alive, wait_until};

/// A stage whose command is the script `runner`, in which `junit CASE...` writes a report.
fn with_runner(tests: &str, more: &str, script: &str) -> Sandbox {
    let junit = r#"junit() { printf '<testsuite>%s</testsuite>' "$*" >"$SHARDYARD_RESULTS/r.xml"; }
        case_of() { printf '<testcase name="%s" time="1">%s</testcase>' "$1" "${2:-}"; }
        a=$(case_of a) b=$(case_of b)"#;
    let ci = planned(tests, &format!("[[stage]]\nname = 's'\nrunner = 'none'\ncommand = 'runner'\n{more}"));
    ci.script("bin/runner", &format!("{junit}\n{script}"));
    ci
}

#[test]
fn a_command_is_believed_only_if_it_reports_exactly_its_tests_and_exits_0() {
    with_runner("a b", "", "junit $a $b").sh("shard-plan run; timing-merge report").succeeds();
    for (script, status, words) in [
        ("true", 0, "no result for 2 planned tests"),
        ("junit $a", 1, "no result for 1 planned test"),
        ("junit $a $b; exit 3", 3, "although no test failed"),
        ("junit $a $b; kill -9 $$", 137, "although no test failed"),
        ("junit $a $b $(case_of c)", 1, "not its own"),
        ("junit $a $(case_of b '<failure/>')", 1, "1 failed test"),
        ("junit $a $b '<error message=\"no compiler\"/>'", 1, "no compiler"),
        ("junit $a $b; truncate -s -5 $SHARDYARD_RESULTS/r.xml", 1, "r.xml"),
        ("junit $a $b; echo oops >$SHARDYARD_RESULTS/s.xml", 1, "s.xml"),
    ] {
        let ci = with_runner("a b", "", script);
        ci.sh("shard-plan run").fails_with(Exit::Code(status));
        ci.sh("timing-merge report").fails_with(Exit::No).stdout_has("s-1").stdout_has(words);
    }
}

#[test]
fn an_earlier_run_s_report_does_not_serve_a_later_one() {
    let ci = with_runner("a b", "", "[ -e done ] || junit $a $b; touch done");
    ci.sh("shard-plan run; timing-merge report; shard-plan run").succeeds();
    assert_eq!(counts(&report(&ci, Exit::No)), [0, 0, 0, 0, 2]);
}

#[test]
fn a_killed_shard_keeps_what_it_finished_and_is_not_green() {
    let ci = planned("a b c", "");
    ci.write("hold.b", "");
    let mut shard = ci.start_sh("exec shard-plan run");
    let child = held(&ci, "b");
    shard.kill();
    wait_until("the test's tree is gone", || !is_alive(child));
    let found = report(&ci, Exit::No);
    assert_eq!((counts(&found), statuses(&found["shards"])), ([1, 0, 0, 0, 2], "tests-1 unfinished".to_owned()));
    ci.sh("timing-merge report").fails_with(Exit::No).stdout_has("tests-1 did not finish");
    ci.sh("rm hold.b; shard-plan run; timing-merge report").succeeds();
}

#[test]
fn a_skip_clears_no_failure_on_a_retry_or_a_rerun() {
    let chain = "{\"id\": \"a\", \"group\": \"g\"}\n{\"id\": \"b\", \"group\": \"g\"}\n";
    let script = "[ ! -e tried ] || { junit $a $(case_of b '<skipped/>'); exit; }
        touch tried; junit $a $(case_of b '<failure message=\"timing not met\"/>'); exit 1";
    let ci = with_runner(chain, "retries = 1", script);
    ci.sh("shard-plan run").fails_with(Exit::No);
    ci.sh("timing-merge report").fails_with(Exit::No).stdout_has("timing not met");
    ci.sh("shard-plan rerun; shard-plan run || true; timing-merge report")
        .fails_with(Exit::No)
        .stdout_has("timing not met");
}

#[test]
fn an_error_outside_any_test_outlasts_a_good_retry() {
    let script = "[ ! -e tried ] || { junit $b; exit; }
        touch tried; junit $a $(case_of b '<failure/>') $(case_of compile '<error message=\"no header\"/>'); exit 1";
    let ci = with_runner("a b", "retries = 1", script);
    ci.sh("shard-plan run").fails_with(Exit::No);
    ci.sh("timing-merge report").fails_with(Exit::No).stdout_has("no header");
}

#[test]
fn a_test_that_exits_0_when_it_is_told_to_stop_has_not_passed() {
    let ci = planned("a", "[[stage]]\nname = 's'\ncommand = 'trap \"exit 0\" TERM; touch started; sleep 600 & wait'");
    let shard = ci.start_sh("exec shard-plan run");
    ci.wait_for("started");
    shard.signal_group("TERM");
    shard.wait().fails_with(Exit::Signal(15));
    assert_eq!(counts(&report(&ci, Exit::No)), [0, 0, 0, 0, 1]);
}

#[test]
fn a_script_or_a_runner_that_exits_0_when_it_is_told_to_stop_has_not_passed() {
    let waits = r#"trap "exit 0" TERM; touch started; sleep 600 & wait"#;
    for is_to_the_group in [true, false] {
        let step = Sandbox::new().in_build("soc", "7");
        step.write("shardyard.toml", format!("[[stage]]\nname = 's'\nstep = '{waits}'"));
        step.sh("shard-plan make").succeeds();
        let after = planned("a", &format!("[[stage]]\nname = 's'\nafter = '{waits}'"));
        for ci in [step, after, with_runner("a", "", &format!("junit $a; {waits}"))] {
            let shard = ci.start_sh("exec shard-plan run");
            ci.wait_for("started");
            if is_to_the_group {
                shard.signal_group("TERM");
            } else {
                shard.signal("TERM");
            }
            shard.wait().fails_with(Exit::Signal(15));
            ci.sh("timing-merge report").fails_with(Exit::No).stdout_has("stopped by signal 15");
        }
    }
}

#[test]
fn a_class_whose_runner_ended_early_has_not_passed_by_its_first_cases() {
    let first = r#"junit '<testcase classname="A" name="first" time="1"/>'"#;
    for (keys, end) in [("", "exit 139"), ("", "exit 2"), ("timeout = '3s'", "sleep 600")] {
        let ci = with_runner("A B", keys, &format!("{first}; {end}"));
        ci.sh("shard-plan run || timing-merge update; timing-merge show --json").succeeds().stdout_is("{}\n");
        assert_eq!(counts(&report(&ci, Exit::No)), [0, 0, 0, 0, 2]);
    }
}

#[test]
fn a_failed_test_does_not_explain_a_crash() {
    let script = "[ ! -e tried ] || { junit $b; exit; }; touch tried; junit $a $(case_of b '<failure/>'); exit 139";
    let ci = with_runner("a b", "retries = 1", script);
    ci.sh("shard-plan run || timing-merge report").fails_with(Exit::No).stdout_has("no failed test explains");
}

#[test]
fn a_second_rerun_still_asks_for_all_that_the_first_did() {
    let ci = with_runner("a b", "", "junit $a $(case_of b '<failure/>') $(case_of stranger); exit 1");
    ci.sh("shard-plan run || { shard-plan rerun; shard-plan rerun; } >&2; shard-plan list s-1").stdout_is("a\nb\n");
}

#[test]
fn an_earlier_pass_does_not_serve_for_a_test_that_a_retry_or_a_rerun_leaves_out() {
    let chain = "{\"id\": \"a\", \"group\": \"g\"}\n{\"id\": \"b\", \"group\": \"g\"}\n";
    let script = "[ ! -e tried ] || { junit $b; exit; }; touch tried; junit $a $(case_of b '<failure/>'); exit 1";
    for (keys, steps) in [("retries = 1", "run"), ("", "run rerun run"), ("", "work rerun work")] {
        let ci = with_runner(chain, keys, script);
        ci.sh(&format!("for step in {steps}; do shard-plan $step >&2 || true; done; timing-merge report"))
            .fails_with(Exit::No)
            .stdout_has("no result for");
    }
}
