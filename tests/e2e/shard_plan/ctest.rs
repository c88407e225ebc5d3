//! The runner `ctest`, with the real one.

use common::Exit;

use super::{counts, failure, report, shards, take_ran};
use crate::harness::{Sandbox, have, is_alive, wait_until};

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
