//! The runner `gtest`, with the real GoogleTest.

use common::Exit;

use super::{counts, failure, report, take_ran};
use crate::harness::Sandbox;

fn project(stage: &str) -> Option<Sandbox> {
    let ci = Sandbox::new().in_build("soc", "7").with("NOTES", "ran").with_gtest()?;
    ci.write("shardyard.toml", format!("runner = 'gtest'\ntargets = ['cases']\n[[stage]]\nname = 'unit'\n{stage}"));
    Some(ci)
}

#[test]
fn a_pass_a_failure_a_disabled_case_a_crash_and_a_hang_are_five_results_and_a_rerun_takes_three() {
    let Some(ci) = project("test_timeout = '2s'") else { return };
    ci.sh("shard-plan make; DO_a=abort DO_b=hang DO_c=fail shard-plan run --all").fails_with(Exit::No);
    let found = report(&ci, Exit::No);
    assert_eq!((take_ran(&ci), counts(&found)), ("a b c d".into(), [1, 3, 1, 0, 0]));
    failure(&found, "cases::First.a", &["signal 6", "about to abort"]);
    failure(&found, "cases::First.b", &["timed out after 2s", "waiting for ready"]);
    let again = failure(&found, "cases::Wide/Second.c/0", &["widths differ in c"]);
    ci.sh(&format!("DO_c=fail {again}")).fails_with(Exit::No);
    assert_eq!(take_ran(&ci), "c");
    ci.sh("shard-plan rerun; shard-plan run --all; timing-merge report").succeeds();
    assert_eq!(take_ran(&ci), "a b c");
}

#[test]
fn silence_and_patterns_are_each_cases_own() {
    let Some(ci) = project("silence_timeout = '2s'\ntest_timeout = '4s'\nfail_patterns = ['^UVM_ERROR']\nworkers = 2")
    else {
        return;
    };
    ci.sh("shard-plan make; DO_a=say DO_b=hang DO_c=chatter shard-plan work").fails_with(Exit::No);
    let found = report(&ci, Exit::No);
    assert_eq!(counts(&found), [1, 3, 1, 0, 0]);
    failure(&found, "cases::First.a", &["UVM_ERROR with no line break"]);
    failure(&found, "cases::First.b", &["was silent for 2s"]);
    failure(&found, "cases::Wide/Second.c/0", &["timed out after 4s"]);
}

#[test]
fn a_seed_reaches_the_case_in_both_ways_and_is_reproduced() {
    let Some(ci) = project("seeds = 2") else { return };
    let ci = ci.with("DO_d", "seed");
    ci.sh("shard-plan make; shard-plan run --all").fails_with(Exit::No);
    let found = report(&ci, Exit::No);
    assert_eq!((take_ran(&ci), counts(&found)), ("a a b b c c d d".into(), [6, 2, 2, 0, 0]));
    let again = failure(&found, "cases::Odd<std::x>.d -1 $'*#2", &[]);
    let seed: u32 = again.split(['=', ' ']).nth(1).unwrap().parse().unwrap();
    let words = format!("seeds {seed} {}", (seed - 1) % 99_999 + 1);
    assert!(found.to_string().contains(&words), "{found}");
    ci.sh(&again).fails_with(Exit::No).stdout_has(&words);
}

#[test]
fn more_names_than_a_command_line_takes_all_run() {
    let Some(ci) = project("") else { return };
    let ci = ci.with("MANY", "2000").with("GTEST_TOTAL_SHARDS", "2").with("GTEST_SHARD_INDEX", "0");
    ci.sh("shard-plan make; shard-plan run --all >log").succeeds();
    assert_eq!(counts(&report(&ci, Exit::Done)), [2004, 0, 1, 0, 0]);
}

#[test]
fn a_program_that_is_missing_or_lists_nothing_is_an_error() {
    let Some(ci) = project("") else { return };
    ci.sh("GTEST_FILTER=none shard-plan make").fails_with(Exit::BadInput).stderr_has("lists no cases");
    assert_ne!(ci.sh("shard-plan make; rm cases; shard-plan run --all").stderr_has("./cases").code(), 0);
    assert_ne!(ci.sh("timing-merge report").code(), 0);
    ci.sh("SHARDYARD_BUILD=8 shard-plan make").fails_with(Exit::BadInput).stderr_has("is missing");
}

#[test]
fn a_banner_before_the_list_is_no_case() {
    let Some(ci) = project("") else { return };
    let ci = ci.with("MAIN", "banner");
    ci.sh("shard-plan make; shard-plan run --all").succeeds();
    assert_eq!(counts(&report(&ci, Exit::Done)), [4, 0, 1, 0, 0]);
}

#[test]
fn under_a_main_that_turns_on_brief_output_each_case_has_its_own_result_even_after_a_crash() {
    let Some(ci) = project("") else { return };
    let ci = ci.with("MAIN", "brief");
    ci.sh("shard-plan make; DO_b=abort DO_c=fail shard-plan run --all").fails_with(Exit::No);
    let found = report(&ci, Exit::No);
    assert_eq!((take_ran(&ci), counts(&found)), ("a b c d".into(), [2, 2, 1, 0, 0]));
    failure(&found, "cases::First.b", &["about to abort"]);
}

#[test]
fn a_program_without_the_usual_printer_has_the_results_of_its_report() {
    let Some(ci) = project("") else { return };
    let ci = ci.with("MAIN", "mute");
    ci.sh("shard-plan make; DO_a=skip DO_c=fail shard-plan run --all").fails_with(Exit::No);
    let found = report(&ci, Exit::No);
    assert_eq!((take_ran(&ci), counts(&found)), ("a b c d".into(), [2, 1, 2, 0, 0]));
    failure(&found, "cases::Wide/Second.c/0", &["widths differ in c"]);
    let ci = ci.in_build("soc", "8");
    ci.sh("shard-plan make; DO_before=fail shard-plan run --all").fails_with(Exit::No);
    assert_eq!(counts(&report(&ci, Exit::No))[0], 0);
}
