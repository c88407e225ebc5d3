//! What real runners say in their reports: a case's status, a suite's totals, and a run that ends early.

use common::Exit;
use serde_json::Value;

use super::{counts, planned, report};
use crate::harness::{Sandbox, have};

/// A stage with a command of the project's own.
fn with_command(tests: &str, keys: &str, script: &str) -> Sandbox {
    let ci = planned(tests, &format!("[[stage]]\nname = 's'\nrunner = 'none'\ncommand = 'runner'\n{keys}"));
    ci.script("bin/runner", script);
    ci
}

/// A stage of the runner `each`, in whose script `junit CHILDREN` reports one case.
fn with_each(tests: &str, keys: &str, script: &str) -> Sandbox {
    let ci = planned(tests, &format!("[[stage]]\nname = 's'\ncommand = 'runner'\n{keys}"));
    let junit = r#"t=$SHARDYARD_TEST out=$SHARDYARD_RESULTS
        junit() { echo "<testsuite><testcase name='case'>$1</testcase></testsuite>" >"$out/results.xml"; }"#;
    ci.script("bin/runner", &format!("{junit}\n{script}"));
    ci
}

fn report_of(ci: &Sandbox, file: &str, exit: Exit) -> Value {
    ci.sh(&format!("timing-merge report --format json {file}")).fails_with(exit).json()
}

fn learned(ci: &Sandbox, file: &str) -> Vec<String> {
    let times = ci.sh(&format!("timing-merge update {file}; timing-merge show --json")).succeeds().json();
    super::sorted(times.as_object().unwrap().keys().cloned().collect())
}

const CMAKE_LISTS: &str = r#"cmake_minimum_required(VERSION 3.21)
project(odd NONE)
enable_testing()
add_test(flaky sh -c "test -e tried || ! touch tried")
add_test(unbuilt never-built)
add_test(lacking true)
set_tests_properties(lacking PROPERTIES REQUIRED_FILES absent)
add_test(off false)
set_tests_properties(off PROPERTIES DISABLED TRUE)
add_test(by_code sh -c "exit 77")
set_tests_properties(by_code PROPERTIES SKIP_RETURN_CODE 77)
add_test(by_text echo no board)
set_tests_properties(by_text PROPERTIES SKIP_REGULAR_EXPRESSION board)
"#;

#[test]
fn a_ctest_that_cannot_start_has_failed_and_no_other_test_s_retry_clears_that() {
    if !have("cmake") || !have("ctest") || !have("make") {
        return;
    }
    let script =
        r#"ctest --test-dir b -R "^($(paste -sd'|' "$SHARDYARD_TESTS"))\$" --output-junit "$SHARDYARD_RESULTS/r.xml""#;
    let ci = with_command("flaky unbuilt lacking off by_code by_text", "retries = 1", script);
    ci.write("CMakeLists.txt", CMAKE_LISTS);
    ci.sh("cmake -B b; shard-plan run").fails_with(Exit::Code(8));
    assert_eq!(counts(&report(&ci, Exit::No)), [1, 2, 3, 1, 0]);

    ci.sh("ctest --test-dir b --output-junit r.xml").fails_with(Exit::Code(8));
    let found = report_of(&ci, "b/r.xml", Exit::No);
    assert_eq!(counts(&found), [1, 2, 3, 0, 0]);
    assert_eq!(found["failures"][0]["message"], "Unable to find executable");
    assert_eq!(learned(&ci, "b/r.xml"), ["flaky"]);
}

#[test]
fn a_disabled_googletest_is_skipped_and_teaches_nothing() {
    if !have("g++") {
        return;
    }
    let ci =
        with_command("A.on A.DISABLED_off A.skips", "", r#"./a.out --gtest_output="xml:$SHARDYARD_RESULTS/r.xml""#);
    ci.write(
        "a.cc",
        "#include <gtest/gtest.h>\nTEST(A, on) {}\nTEST(A, DISABLED_off) {}\nTEST(A, skips) { GTEST_SKIP(); }",
    );
    if ci.sh("echo '#include <gtest/gtest_prod.h>' | g++ -E -xc++ - >/dev/null").code() != 0 {
        return crate::harness::missing("GoogleTest (libgtest-dev)");
    }
    ci.sh(&format!("g++ a.cc -lgtest_main {}; shard-plan run; ./a.out --gtest_output=xml:r.xml", ci.gtest_flags()))
        .succeeds();
    assert_eq!(counts(&report(&ci, Exit::Done)), [1, 0, 2, 0, 0]);
    assert_eq!(counts(&report_of(&ci, "r.xml", Exit::Done)), [1, 0, 2, 0, 0]);
    assert_eq!(learned(&ci, "r.xml"), ["A::on"]);
}

#[test]
fn a_file_in_which_pytest_exits_with_0_has_no_result() {
    let script = r#"pytest $(cat "$SHARDYARD_TESTS") --junitxml r.xml && cp r.xml "$SHARDYARD_RESULTS""#;
    let Some(ci) = with_command("test_a.py", "", script).with_pytest("SHARDYARD_TEST_PYTHON") else { return };
    ci.write(
        "test_a.py",
        "import pytest\ndef test_1(): pass\ndef test_2(): pytest.exit('', returncode=0)\ndef test_3(): assert 0",
    );
    ci.sh("shard-plan run").fails_with(Exit::No).stderr_has("in the middle of a test");
    assert_eq!(counts(&report(&ci, Exit::No)), [0, 0, 0, 0, 1]);
    assert_eq!(report_of(&ci, "r.xml", Exit::No)["status"], "unfinished");
}

#[test]
fn an_error_that_only_the_totals_count_is_not_green() {
    let ci = with_command("a", "retries = 1", r#"cp r.xml "$SHARDYARD_RESULTS""#);
    ci.write("r.xml", "<testsuite errors='1'><testcase name='a'/><system-err>no licence</system-err></testsuite>");
    ci.sh("shard-plan run").fails_with(Exit::No);
    ci.sh("timing-merge report").fails_with(Exit::No).stdout_has("errors=\"1\"");
    ci.sh("timing-merge report r.xml").fails_with(Exit::No).stdout_has("no licence");
}

#[test]
fn a_bad_time_costs_only_that_time() {
    let ci = with_command("a b c", "", r#"cp r.xml "$SHARDYARD_RESULTS""#);
    let cases = "<testcase name='a' time='1650000000.4'/><testcase name='b' time='NaN'/><testcase name='c' time='2'/>";
    ci.write("r.xml", format!("<testsuite>\n{cases}</testsuite>"));
    for command in ["shard-plan run", "timing-merge report r.xml", "timing-merge update r.xml"] {
        ci.sh(command).succeeds().stderr_has("r.xml:2: 1650000000.4 is not a possible time").stderr_has("2 times");
    }
    for found in [report(&ci, Exit::Done), report_of(&ci, "r.xml", Exit::Done)] {
        assert_eq!((counts(&found), found["seconds"].as_f64()), ([3, 0, 0, 0, 0], Some(2.0)));
    }
    assert_eq!(learned(&ci, ""), ["c"]);
}

#[test]
fn under_each_a_test_s_own_reports_count_beside_its_status() {
    let script = r#"case $t in
        passes) junit ;;
        silent) rmdir "$out" ;;
        fails) junit '<failure message="widths differ"/>' ;;
        exits) junit; exit 2 ;;
        cut) echo '<testsuite>' >"$out/results.xml" ;;
        skips) junit '<skipped/>' ;;
        flaky) if [ -e tried ]; then junit; else touch tried; junit '<failure/>'; fi ;;
        hides) if [ -e hid ]; then junit '<skipped/>'; else touch hid; junit '<failure/>'; fi ;;
    esac"#;
    for command in ["run", "work"] {
        let ci = with_each("fails passes silent exits cut skips flaky hides", "workers = 2\nretries = 1", script);
        ci.sh(&format!("shard-plan {command}")).fails_with(Exit::No).stderr_has("case: widths differ");
        let found = report(&ci, Exit::No);
        let failed = found["failures"].as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap().to_owned());
        assert_eq!(super::sorted(failed.collect()), ["cut", "exits", "fails", "hides"]);
        assert_eq!(counts(&found), [3, 4, 1, 1, 0]);
    }
}

#[test]
fn after_finds_the_files_of_all_tests_in_one_directory() {
    let after = r#"after = 'cd "$SHARDYARD_RESULTS/../reports-1"; cat *.cov waves/* last last.*'"#;
    let script = r#"mkdir "$out/waves"; for file in $t.cov waves/$t last; do echo $t >"$out/$file"; done"#;
    with_each("a b", after, script).sh("shard-plan run").succeeds().stdout_is("a\nb\na\nb\nb\na\n");
}

/// A planned pytest module with 30 tests that run `body`, after a session fixture that runs `fixture`.
fn crashing(fixture: &str, body: &str) -> Option<Sandbox> {
    let ci = Sandbox::new().in_build("soc", "7").with_pytest("SHARDYARD_TEST_PYTHON")?;
    let module = format!(
        "import os, pytest\n@pytest.fixture(scope='session', autouse=True)\n\
         def board():\n    print(file=open('starts', 'a'), flush=True); {fixture}\n\
         @pytest.mark.parametrize('n', range(10, 40))\ndef test_it(n): {body}"
    );
    ci.write("test_it.py", module);
    ci.sh("shard-plan make --runner pytest").succeeds();
    Some(ci)
}

#[test]
fn a_runner_that_always_crashes_is_given_up_soon() {
    for command in ["run", "work"] {
        let Some(ci) = crashing("os._exit(9)", "pass") else { return };
        ci.sh(&format!("shard-plan {command}")).fails_with(Exit::Code(9)).stderr_has("giving up");
        assert_eq!((ci.lines("starts").len(), counts(&report(&ci, Exit::No))), (6, [0, 6, 0, 0, 24]));
    }
}

#[test]
fn neighbours_that_all_crash_do_not_keep_the_rest_from_running() {
    let Some(ci) = crashing("pass", "n < 17 and os._exit(9)") else { return };
    ci.sh("shard-plan run").fails_with(Exit::Code(9)).never_says("giving up");
    assert_eq!(counts(&report(&ci, Exit::No)), [23, 7, 0, 0, 0]);
}

#[test]
fn a_broken_target_that_no_test_needs_fails_the_build_as_it_fails_bazel_test() {
    let Some(ci) = crate::examples::with_bazel() else { return };
    let rules = "def _good(ctx):\n    ctx.actions.write(ctx.outputs.executable, '#!/bin/sh', is_executable = True)\n\
                 good_test = rule(implementation = _good, test = True)\n\
                 def _make(ctx):\n    ctx.actions.run_shell(outputs = [ctx.outputs.out], command = 'false')\n\
                 make = rule(implementation = _make, attrs = {'out': attr.output()})";
    ci.write("w/rules.bzl", rules);
    ci.write("w/MODULE.bazel", "");
    ci.write("w/.bazelrc", "test --spawn_strategy=local");
    ci.write(
        "w/BUILD",
        "load('//:rules.bzl', 'good_test', 'make')\ngood_test(name = 'a')\nmake(name = 'spare', out = 's')",
    );
    ci.sh("cd w; shard-plan make --runner bazel; shard-plan run --all").fails_with(Exit::No);
    ci.sh("cd w; timing-merge report")
        .fails_with(Exit::No)
        .stdout_has("1 passed")
        .stdout_has("could not build //:spare");
}
