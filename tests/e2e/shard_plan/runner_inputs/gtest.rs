//! GoogleTest.

use super::{SECOND, failed_after, make_second_checkout, ran_after, ran_in, with_stage};
use crate::harness::Sandbox;

/// The case `b` runs a program that reads `vectors`.
fn project(keys: &str) -> Option<Sandbox> {
    let ci = Sandbox::new().with("DO_b", "act").with_gtest()?;
    let ci = with_stage(ci, &format!("runner = 'gtest'\n{keys}"));
    ci.script("bin/act", "grep -q good vectors");
    ci.sh("cp -L cases first/one; cp -L cases first/two; echo good >first/vectors").succeeds();
    Some(ci)
}

#[test]
fn a_program_that_is_built_anew_or_its_data_runs_its_cases() {
    let Some(ci) = project("targets = ['one', 'two']\nworkers = 2") else { return };
    make_second_checkout(&ci);
    assert_eq!(ran_after(&ci, ""), "a a b b c c d d");
    assert_eq!(ran_after(&ci, "echo >>README.md; cp one new; mv new one"), "");
    assert_eq!(ran_in(&ci, SECOND, ""), "");
    assert_eq!(ran_after(&ci, "echo >>one"), "a b c d");
    assert_eq!(failed_after(&ci, "echo bad >vectors"), "one::First.b two::First.b");
}

#[test]
fn the_cases_of_one_process_have_the_same_inputs() {
    for (keys, ran) in [("", "a b c d"), ("seeds = 1", "b")] {
        let Some(ci) = project(&format!("targets = ['one']\nworkers = 1\n{keys}")) else { return };
        assert_eq!(ran_after(&ci, ""), "a b c d");
        assert_eq!(ran_after(&ci, "echo >>vectors"), ran);
    }
}
