//! The runner `ctest`, with the real one.

use common::Exit;

use super::{counts, failure, report, shards, take_ran};
use crate::harness::{Sandbox, have, is_alive, missing, wait_until};

/// `shell_test(NAME TEXT PROPERTIES...)` adds a test that notes its name in `ran`.
fn project(tests: &str, stage: &str) -> Option<Sandbox> {
    have("ctest").then_some(())?;
    let ci = Sandbox::new().in_build("soc", "7");
    let head = r#"cmake_minimum_required(VERSION 3.20)
        project(p NONE)
        enable_testing()
        function(shell_test name text)
          add_test(NAME "${name}" COMMAND sh -c "echo \"$0\" >>ran && ${text}" "${name}" WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
          set_tests_properties("${name}" PROPERTIES ENVIRONMENT NOTE=UVM_ERROR ${ARGN})
        endfunction()"#;
    ci.write("CMakeLists.txt", format!("{head}\n{tests}\n"));
    ci.write("shardyard.toml", format!("runner = 'ctest'\ntargets = ['build']\n[[stage]]\nname = 'unit'\n{stage}"));
    ci.sh("cmake -B build").succeeds();
    Some(ci)
}

#[test]
fn a_pass_a_failure_a_disabled_test_a_crash_and_a_hang_are_five_results_and_a_rerun_takes_three() {
    let tests = r#"shell_test("a (1)" true)
        shell_test("a (1)+[x]" "[ -e fixed ] || ! echo widths differ")
        shell_test(off true DISABLED ON)
        shell_test(crash "[ -e fixed ] || kill -SEGV $$")
        shell_test(hang "[ -e fixed ] || sh -c 'echo waiting for ready && echo $$ >pid && exec sleep 600'")"#;
    let Some(ci) = project(tests, "test_timeout = '2s'") else { return };
    ci.sh("shard-plan make; shard-plan run --all").fails_with(Exit::Code(8));
    let found = report(&ci, Exit::No);
    assert_eq!((take_ran(&ci), counts(&found)), ("a (1) a (1)+[x] crash hang".into(), [1, 3, 1, 0, 0]));
    failure(&found, "crash", &["SegFault"]);
    failure(&found, "hang", &["timed out after 2s", "waiting for ready"]);
    wait_until("the test's child is gone", || !is_alive(ci.read("pid").trim().parse().unwrap()));
    ci.sh(&failure(&found, "a (1)+[x]", &["widths differ"])).stdout_has("widths differ");
    assert_eq!(take_ran(&ci), "a (1)+[x]");
    ci.sh("touch fixed; shard-plan rerun; shard-plan run --all; timing-merge report").succeeds();
    assert_eq!(take_ran(&ci), "a (1)+[x] crash hang");
}

#[test]
fn labels_are_tags_and_a_fixture_that_the_stage_leaves_out_still_runs() {
    let tests = r#"shell_test(up "touch db" FIXTURES_SETUP db LABELS aside)
        shell_test(down "rm db && [ ! -e stuck ]" FIXTURES_CLEANUP db LABELS aside)
        shell_test(query "[ -e db ]" FIXTURES_REQUIRED db LABELS quick)
        shell_test(other true LABELS aside)"#;
    let Some(ci) = project(tests, "tags = 'quick'") else { return };
    ci.write("shardyard.toml", format!("exclude = ['aside']\n{}", ci.read("shardyard.toml")));
    ci.sh("shard-plan make; shard-plan run --all").succeeds().never_says("not its own");
    assert_eq!((shards(&ci).concat(), ci.lines("ran").join(" ")), (vec!["query".into()], "up query down".into()));
    assert_eq!(counts(&report(&ci, Exit::Done)), [1, 0, 0, 0, 0]);
    ci.sh("touch stuck; shard-plan run --all").fails_with(Exit::Code(8)).stderr_has("down, of a fixture, failed");
}

#[test]
fn patterns_see_all_of_a_tests_own_output_and_nothing_else() {
    let tests = r#"shell_test(good "echo DONE")
        shell_test(late "seq 3000 && echo UVM_ERROR late && seq 3000 && echo DONE")
        shell_test(quiet true)"#;
    let Some(ci) = project(tests, "workers = 2\nfail_patterns = ['UVM_ERROR']\npass_patterns = ['^DONE$']") else {
        return;
    };
    ci.sh("shard-plan make; shard-plan run --all >log").fails_with(Exit::No);
    let found = report(&ci, Exit::No);
    assert_eq!(counts(&found), [1, 2, 0, 0, 0]);
    failure(&found, "late", &["UVM_ERROR late"]);
    failure(&found, "quiet", &["pass_patterns"]);
}

#[test]
fn a_directory_with_no_tests_is_an_error() {
    let Some(ci) = project("", "") else { return };
    ci.sh("shard-plan make").fails_with(Exit::BadInput).stderr_has("has no tests");
    ci.sh("rm -r build; shard-plan make").fails_with(Exit::BadInput);
}

fn set_command(ci: &Sandbox, command: &str) {
    ci.write("shardyard.toml", format!("command = '{command}'\n{}", ci.read("shardyard.toml")));
}

#[test]
fn repeated_tests_have_their_results_with_the_newest_ctest_too() {
    let Ok(newest) = std::env::var("SHARDYARD_TEST_NEW_CTEST") else { return missing("SHARDYARD_TEST_NEW_CTEST") };
    for ctest in ["ctest", &newest] {
        let Some(ci) = project("shell_test(\"ok (1)\" true)\nshell_test(once \"mkdir made\")", "") else { return };
        set_command(&ci, &format!("\"{ctest}\" --repeat until-fail:2"));
        ci.sh("shard-plan make; shard-plan run --all").fails_with(Exit::Code(8));
        let found = report(&ci, Exit::No);
        assert_eq!((take_ran(&ci), counts(&found)), ("ok (1) ok (1) once once".into(), [1, 1, 0, 0, 0]));
        failure(&found, "once", &["File exists"]);
    }
}

#[test]
fn a_filter_by_index_chooses_the_tests_and_each_runs_once() {
    let presets = r#"{"version": 2, "configurePresets": [{"name": "c", "generator": "Unix Makefiles", "binaryDir": "build"}],
        "testPresets": [{"name": "p", "configurePreset": "c", "filter": {"include": {"index": {"start": 3, "end": 4}}}}]}"#;
    for (options, ran) in [
        ("--test-dir build -I 3,4", "c d"),
        ("--preset p", "c d"),
        ("--test-dir build -R [b-e] -I 3,4", "d e"),
        ("--test-dir build -U -R a -I 3,4", "a c d"),
    ] {
        let Some(ci) = project("foreach(name a b c d e)\nshell_test(${name} true)\nendforeach()", "") else { return };
        ci.write("CMakePresets.json", presets);
        ci.write("shardyard.toml", format!("runner = 'ctest'\ncommand = 'ctest {options}'"));
        ci.sh("shard-plan make --shards 2; shard-plan run --all").succeeds();
        assert_eq!(take_ran(&ci), ran, "{options}");
        assert_eq!(counts(&report(&ci, Exit::Done)), [ran.split(' ').count() as _, 0, 0, 0, 0]);
    }
}

#[test]
fn two_shards_on_one_machine_take_a_device_in_turn_and_other_tests_do_not_wait() {
    let tests = r#"foreach(name a b)
          shell_test(${name} "sh use" RESOURCE_GROUPS shardyard_test_device:1)
          shell_test(free_${name} true)
        endforeach()"#;
    let Some(ci) = project(tests, "") else { return };
    ci.write("use", "set -e; mkdir taken; until [ -e go ]; do sleep 0.05; done; rmdir taken");
    ci.write(
        "spec.json",
        r#"{"version": {"major": 1, "minor": 0}, "local": [{"shardyard_test_device": [{"id": "0"}]}]}"#,
    );
    set_command(&ci, "ctest --resource-spec-file \"$PWD/spec.json\"");
    ci.sh("shard-plan make --shards 2").succeeds();
    assert!(shards(&ci).iter().all(|tests| tests.iter().filter(|id| id.starts_with("free")).count() == 1));
    let first = ci.start_sh("exec shard-plan run unit-1");
    ci.wait_for("taken");
    let second = ci.start_sh("shard-plan run unit-2 >log 2>&1 || { touch failed; exit 1; }");
    wait_until("the second shard waits", || ci.exists("failed") || ci.lines("log").concat().contains("waiting for"));
    let log = ci.read("log");
    ci.write("go", "");
    first.wait().succeeds();
    second.wait().succeeds();
    assert!(log.contains("Passed"), "{log}");
    assert_eq!((take_ran(&ci), counts(&report(&ci, Exit::Done))), ("a b free_a free_b".into(), [4, 0, 0, 0, 0]));
}

#[test]
fn a_status_of_an_unknown_form_is_no_pass_and_the_versions_are_named() {
    let Some(ci) = project("shell_test(a true)\nshell_test(b true)", "") else { return };
    ci.script("bin/odd", r#"ctest "$@" | sed '/: b /s/Passed/Deferred/; s/version [0-9.]*$/version 9.1/'"#);
    set_command(&ci, "odd");
    ci.sh("shard-plan make; shard-plan run --all").stderr_has("ctest version 9.1").stderr_has("3.20 to 4.5");
    let found = report(&ci, Exit::No);
    assert_eq!(counts(&found), [1, 1, 0, 0, 0]);
    failure(&found, "b", &["while it ran"]);
}
