//! ctest.

use super::{SECOND, failed_after, make_second_checkout, ran_after, ran_in, with_stage};
use crate::harness::{Sandbox, have, python};

const CONFIGURE: &str = "cmake -B build";

/// Each of `scripts` is a program that notes its name, and goes on with its text.
fn project(tests: &str, scripts: &[(&str, &str)]) -> Option<Sandbox> {
    let ci = with_stage(have("ctest").then(Sandbox::new)?, "runner = 'ctest'\ntargets = ['build']\nworkers = 2");
    let start = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nenable_testing()\nset(S ${CMAKE_SOURCE_DIR})";
    ci.write("first/CMakeLists.txt", format!("{start}\n{tests}\n"));
    for (name, text) in scripts {
        ci.script(&format!("first/{name}.sh"), &format!("echo {name} >>\"$NOTES\"\n{text}"));
    }
    Some(ci)
}

/// `before_path` is put in front of PATH.
fn an_edit_runs_only_its_test_wherever_the_checkout_lies(before_path: &str) {
    let tests = "add_test(NAME a COMMAND ${S}/a.sh 8)\nadd_test(NAME b COMMAND sh ../b.sh)
        set_tests_properties(b PROPERTIES ENVIRONMENT WIDTH=16)
        add_test(NAME c COMMAND ${CMAKE_COMMAND} -DPROGRAM=${S}/c.sh -P ${S}/run.cmake)";
    let Some(ci) = project(tests, &[("a", ""), ("b", ""), ("c", "")]) else { return };
    let path = format!("{before_path}{}", ci.var("PATH"));
    let ci = ci.with("PATH", &path);
    ci.write("first/run.cmake", "execute_process(COMMAND ${PROGRAM} COMMAND_ERROR_IS_FATAL ANY)\n");
    make_second_checkout(&ci);
    let after = |edit| ran_after(&ci, &format!("{edit}\n{CONFIGURE}"));
    assert_eq!(after(""), "a b c");
    assert_eq!(after("echo >>README.md"), "");
    assert_eq!(ran_in(&ci, SECOND, CONFIGURE), "");
    assert_eq!(after("echo >>a.sh"), "a");
    assert_eq!(after("sed -i 's/a.sh 8/a.sh 9/' CMakeLists.txt"), "a");
    assert_eq!(after("sed -i s/=16/=32/ CMakeLists.txt"), "b");
    assert_eq!(after("echo >>run.cmake"), "c");
    assert_eq!(after("echo 'add_test(NAME d COMMAND ${S}/a.sh 1)' >>CMakeLists.txt"), "a");
    assert_eq!(failed_after(&ci, "echo false >>c.sh"), "c");
}

#[test]
fn a_program_a_command_line_or_a_property_runs_only_its_test() {
    an_edit_runs_only_its_test_wherever_the_checkout_lies("");
}

#[test]
fn so_it_is_with_a_new_cmake_which_sets_up_io_uring() {
    let Some(ctest) = python("SHARDYARD_TEST_NEW_CTEST") else { return };
    an_edit_runs_only_its_test_wherever_the_checkout_lies(&format!("{}:", ctest.trim_end_matches("/ctest")));
}

#[test]
fn a_fixture_runs_with_its_users_and_tests_of_one_command_share_their_inputs() {
    let tests = "add_test(NAME setup COMMAND ${S}/setup.sh)\nadd_test(NAME user COMMAND ${S}/user.sh)
        set_tests_properties(setup PROPERTIES FIXTURES_SETUP image)
        set_tests_properties(user PROPERTIES FIXTURES_REQUIRED image)
        foreach(name x y)
          add_test(NAME ${name} COMMAND ${S}/twin.sh)
          set_tests_properties(${name} PROPERTIES ENVIRONMENT DATA=${S}/${name} REQUIRED_FILES ${S}/${name}.licence)
        endforeach()";
    let scripts = [("setup", "cat ../source >image"), ("user", "grep good image"), ("twin", "grep good $DATA")];
    let Some(ci) = project(tests, &scripts) else { return };
    let first = format!("echo good | tee source x y x.licence y.licence; {CONFIGURE}");
    assert_eq!(ran_after(&ci, &first), "setup twin twin user");
    assert_eq!(ran_after(&ci, ""), "");
    assert_eq!(ran_after(&ci, "echo >>source"), "setup user");
    assert_eq!(failed_after(&ci, "echo bad >source; rm x.licence"), "user x");
    assert_eq!(failed_after(&ci, "echo good | tee source x.licence; echo bad >y"), "y");
}
