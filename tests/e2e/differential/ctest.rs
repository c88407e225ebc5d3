//! Odd CTest suites, each as the file that CMake would write.

use super::{Suite, compare_each};
use crate::harness::{Sandbox, have};

const HEAD: &str = r#"function(shell_test name text)
  add_test(${name} sh -c "echo ${name} >>$NOTES && cd $STATE && ${text}")
  set_tests_properties(${name} PROPERTIES LABELS all ${ARGN})
endfunction()
shell_test(a true)
"#;
const FIXTURE: &str = r#"shell_test(down "rm db" FIXTURES_CLEANUP db)
    shell_test(b "test -e db && ! mkdir b" FIXTURES_REQUIRED db)
    shell_test(c "test -e db" FIXTURES_REQUIRED db)
    shell_test(up "sleep 0.1 && touch db" FIXTURES_SETUP db)"#;
const ORDER: &str = r#"shell_test(b "test -e c" DEPENDS c)
    shell_test(c "sleep 0.1 && touch c")
    shell_test(d "mkdir lock && sleep 0.1 && rmdir lock" RESOURCE_LOCK board)
    shell_test(e "mkdir lock && sleep 0.1 && rmdir lock" RESOURCE_LOCK board)
    shell_test(f true RUN_SERIAL ON)"#;

#[test]
fn odd_suites_give_the_same() {
    if !have("ctest") {
        return;
    }
    let ci = Sandbox::new();
    ci.write("build/sub/CTestTestfile.cmake", "add_test(a sh -c \"sleep 0.1\")");
    let config = "runner = 'ctest'\ntargets = ['build']";
    let green = Suite { plain: "ctest --test-dir build", config, ..Suite::default() };
    let red = Suite { is_red: true, ..green };
    let suites = [
        (
            FIXTURE,
            Suite { name: "a flake in a fixture", runs: "a b c down up", retried: "b c down up", flakes: true, ..red },
        ),
        (ORDER, Suite { name: "dependencies and locks", runs: "a b c d e f", ..green }),
        (
            "shell_test(up false FIXTURES_SETUP db)\nshell_test(b true FIXTURES_REQUIRED db)",
            Suite { name: "a failed setup", runs: "a up", retried: "up", ..red },
        ),
        ("add_test(b /not/built)", Suite { name: "a program that was never built", runs: "a", ..red }),
        ("add_test(b NOT_AVAILABLE)", Suite { name: "a test of another configuration", runs: "a", ..red }),
        (
            "shell_test(b false WILL_FAIL ON)\nshell_test(c \"exit 77\" SKIP_RETURN_CODE 77)",
            Suite { name: "an expected failure and a skip", runs: "a b c", not_reused: "c", ..green },
        ),
        (
            "shell_test(b true PASS_REGULAR_EXPRESSION done)",
            Suite { name: "ctest's own pattern", runs: "a b", retried: "b", ..red },
        ),
        (
            "set_tests_properties(a PROPERTIES WILL_FAIL ON)\nsubdirs(sub)",
            Suite { name: "two tests of one name, of which one fails", runs: "a", retried: "a", ..red },
        ),
        (
            "shell_test(b false)\nshell_test(c true)",
            Suite {
                name: "a filter in the command",
                plain: "ctest --test-dir build -R '[ac]'",
                config: "runner = 'ctest'\ntargets = ['build']\ncommand = \"ctest -R '[ac]'\"",
                runs: "a c",
                ..green
            },
        ),
    ];
    compare_each(&ci, &suites, 2, |tests| ci.write("build/CTestTestfile.cmake", format!("{HEAD}{tests}\n")));
}
