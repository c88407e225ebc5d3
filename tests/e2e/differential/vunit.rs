//! Odd VUnit projects. They share one sandbox, so that VUnit's libraries are compiled once.

use super::{Suite, compare_each};
use crate::harness::vunit::{ONE_SIMULATION, project, testbench};

#[test]
fn odd_vunit_projects_give_the_same_as_run_py() {
    let Some(ci) = project() else { return };
    let usual = Suite { plain: "python3 run.py", config: "runner = 'vunit'", ..Suite::default() };
    let fail = "assert false severity failure;";
    let suites = [
        (
            testbench("tb_a", "", &[("a*", ""), ("a[b]", ""), ("ab", ""), ("a,b", "")]),
            Suite { name: "names that are patterns", runs: "a* a[b] ab a,b", ..usual },
        ),
        (
            testbench("tb_a", ONE_SIMULATION, &[("a", ""), ("b", fail), ("c", "")]),
            Suite { name: "a failure in a shared simulation", runs: "a b", is_red: true, retried: "a b", ..usual },
        ),
        (
            testbench("tb_a", ONE_SIMULATION, &[("a", "exit;"), ("b", "")]),
            Suite { name: "a test that is never reached", runs: "a", is_red: true, retried: "a", ..usual },
        ),
        (
            testbench("tb_a", "", &[("a", "")]),
            Suite { name: "post_run fails", prelude: ": >post_run_fails", runs: "a", is_red: true, ..usual },
        ),
    ];
    compare_each(&ci, &suites, 1, |text| ci.write("tb_a.vhd", text));
}
