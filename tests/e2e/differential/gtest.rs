//! Odd GoogleTest suites. They share one program, whose parts do what the variable `DO_<part>` says.

use super::{Suite, compare_each};
use crate::harness::Sandbox;

#[test]
fn odd_suites_give_the_same() {
    let Some(ci) = Sandbox::new().with_gtest() else { return };
    let green = Suite {
        plain: "./cases",
        config: "runner = 'gtest'\ntargets = ['cases']",
        runs: "a b c d",
        ..Suite::default()
    };
    let red = Suite { is_red: true, ..green };
    let failed_set_up = match ci.sh("DO_suite=fail ./cases").code() {
        // GoogleTest 1.10 prints the failure, and goes on as if there were none.
        0 => Suite { refused: Some("failed outside any case"), ..green },
        _ => Suite { runs: "a b d", may_differ: "c", ..red },
    };
    let suites = [
        Suite { name: "a skip", prelude: "export DO_a=skip", not_reused: "a", ..green },
        Suite { name: "a wrapper", config: "runner = 'gtest'\ntargets = ['cases']\ncommand = 'env A=b'", ..green },
        Suite { name: "a flake", prelude: "export DO_b=flake", retried: "b", flakes: true, ..red },
        Suite { name: "a crash", prelude: "export DO_a=abort", runs: "a", retried: "a", may_differ: "b c d", ..red },
        Suite {
            name: "a case that exits with 0",
            prelude: "export DO_a=exit",
            runs: "a",
            retried: "a",
            may_differ: "b c d",
            refused: Some("exited with status 0"),
            ..green
        },
        Suite { name: "a bad status after all have passed", prelude: "export DO_a=status", ..red },
        Suite { name: "a failed environment", prelude: "export DO_before=fail", runs: "", ..red },
        Suite { name: "an environment that skips", prelude: "export DO_before=skip", runs: "", ..green },
        Suite {
            name: "a teardown that fails once, beside a flake",
            prelude: "export DO_after=flake DO_a=flake",
            retried: "a",
            ..red
        },
        Suite { name: "a failed SetUpTestSuite", prelude: "export DO_suite=fail", ..failed_set_up },
        Suite {
            name: "a crash in SetUpTestSuite",
            prelude: "export DO_suite=abort",
            runs: "a b",
            may_differ: "d",
            ..red
        },
    ];
    compare_each(&ci, &suites.map(|suite| ((), suite)), 2, |()| ());
}
