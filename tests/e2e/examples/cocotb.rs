//! Reuse in the cocotb example, with real Icarus. The recipe's page runs its nights.

use super::{checkout, with_cocotb};
use crate::harness::Sandbox;
use crate::harness::builds::{Build, build_after};
use crate::harness::reproduce::all_fail_again;

const ADDER: &str = "tests/test_rtl.py::test_saturating_add#1";
const ACCUMULATOR: &str = "tests/test_rtl.py::test_accumulator#1";
const NONE: [&str; 0] = [];
const FIRST: &str = "first";
const SECOND: &str = "other/second";

/// Two checkouts, with one seed and no audit, in each of which the shell text `edit` has run.
fn checkouts(edit: &str) -> Option<Sandbox> {
    let ci = with_cocotb()?;
    for dir in [FIRST, SECOND] {
        checkout(&ci, "cocotb", dir);
        let fewer = "sed -i -e 's/^seeds.*/seeds = 1/' -e 's/^retries.*/audit = 0/' shardyard.toml";
        ci.sh(&format!("cd {dir}; {fewer}; echo 'A mixer.' >README.md; {edit}")).succeeds();
    }
    Some(ci)
}

/// In the next build, which must be green.
#[track_caller]
fn reused_after(ci: &Sandbox, dir: &str, edit: &str) -> Vec<String> {
    let build = build_after(ci, dir, edit);
    assert!(build.failed.is_empty() && build.report["passed"] == 2, "{:#}", build.report);
    build.reused
}

/// The next build, which must be red, and whose failures must come again in a fresh clone.
#[track_caller]
fn broken_by(ci: &Sandbox, dir: &str, edit: &str) -> Build {
    let build = build_after(ci, dir, edit);
    all_fail_again(ci, dir, "", &build.report);
    build
}

fn an_edit_runs_just_what_uses_it(ci: &Sandbox) {
    assert_eq!(reused_after(ci, FIRST, ""), NONE);
    assert_eq!(reused_after(ci, FIRST, "echo >>README.md"), [ACCUMULATOR, ADDER]);
    assert_eq!(reused_after(ci, SECOND, ""), [ACCUMULATOR, ADDER]);
    assert_eq!(reused_after(ci, FIRST, "echo >>tests/bench_saturating_add.py"), [ACCUMULATOR]);
    assert_eq!(reused_after(ci, FIRST, "echo >>rtl/accumulator.v"), [ADDER]);
}

#[test]
fn an_edit_runs_just_what_uses_it_and_a_second_checkout_reuses() {
    let Some(ci) = checkouts("") else { return };
    an_edit_runs_just_what_uses_it(&ci);
    let broken = broken_by(&ci, FIRST, "sed -i s/0/1/ rtl/accumulator.vh");
    assert_eq!([broken.failed, broken.reused], [[ACCUMULATOR], [ADDER]]);
}

#[test]
fn an_old_sim_build_neither_prevents_reuse_nor_hides_an_edit() {
    let Some(ci) = checkouts(r#"sed -i 's|str(directory)|f"sim_build/{module}"|' tests/test_rtl.py"#) else { return };
    an_edit_runs_just_what_uses_it(&ci);
    assert!(ci.exists("first/sim_build/accumulator"));
    assert_eq!(reused_after(&ci, SECOND, "echo >>rtl/accumulator.v"), [ACCUMULATOR, ADDER]);

    // cocotb-test does not compile again for a header, so the old simulation passes. That says nothing of a new one.
    let header = "sed -i s/0/1/ rtl/accumulator.vh";
    assert_eq!(reused_after(&ci, FIRST, header), [ADDER]);
    assert_eq!(broken_by(&ci, SECOND, header).failed, [ACCUMULATOR]);

    let broken = broken_by(&ci, FIRST, "sed -i 's/assign sum = .*/assign sum = a + b;/' rtl/saturating_add.v");
    assert!(broken.failed.contains(&ADDER.to_owned()), "{:#}", broken.report);
}
