//! Cancellation, timeouts and signals, and running again afterwards.

use common::Exit;

use super::{counts, held, planned, report, statuses, take_ran};
use crate::harness::{Sandbox, is_alive};

fn pipeline(on_failure: &str) -> Sandbox {
    let config = format!(
        "[[stage]]\nname = 'lint'\nstep = 'SHARDYARD_TEST=lint one-test'\non_failure = '{on_failure}'\n\
         [[stage]]\nname = 'unit'\npaths = ['u']\n\
         [[stage]]\nname = 'sim'\nplatform = 'fpga'\npaths = ['s*']\ncleanup = 'echo cleanup >>ran'"
    );
    planned("u s1 s2 s3", &config)
}

#[test]
fn a_failed_lint_stops_another_platform_s_tree_and_a_rerun_takes_only_what_is_left() {
    let ci = pipeline("cancel-build");
    ci.sh("touch hold.s2 fail.lint").succeeds();
    let shard = ci.start_sh("shard-plan run sim-1");
    let child = held(&ci, "s2");
    ci.sh("shard-plan cancel --check; shard-plan run lint-1").fails_with(Exit::No).stderr_has("cancelling the build");
    shard.wait().fails_with(Exit::Cancelled).stderr_has("lint-1 failed");
    assert!(!is_alive(child));
    ci.sh("shard-plan cancel --check").fails_with(Exit::Cancelled);
    ci.sh("shard-plan run unit-1").fails_with(Exit::Cancelled);
    assert_eq!(take_ran(&ci), "cleanup lint s1 s2");
    let found = report(&ci, Exit::No);
    assert_eq!(statuses(&found["shards"]), "lint-1 failed, unit-1 cancelled, sim-1 cancelled");
    assert_eq!(counts(&found), [1, 0, 0, 0, 3]);

    ci.sh("rm hold.s2 fail.lint; shard-plan rerun --dry-run; shard-plan cancel --check").fails_with(Exit::Cancelled);
    ci.sh("shard-plan rerun; shard-plan list sim-1 | tail -n 3").succeeds().stdout_has("\ns2\ns3\n");
    ci.sh("shard-plan run --all").succeeds();
    assert_eq!((take_ran(&ci), counts(&report(&ci, Exit::Done))), ("cleanup lint s2 s3 u".to_owned(), [4, 0, 0, 0, 0]));
    ci.sh("shard-plan rerun").succeeds().stdout_has("nothing needs to run again");
}

#[test]
fn cancelling_a_platform_leaves_the_others() {
    let ci = pipeline("cancel-platform");
    ci.sh("touch fail.lint; shard-plan run lint-1").fails_with(Exit::No);
    ci.sh("shard-plan run unit-1").fails_with(Exit::Cancelled);
    ci.sh("shard-plan cancel --check --platform fpga; shard-plan run sim-1").succeeds();
    ci.sh("shard-plan cancel --platform fgpa").fails_with(Exit::Usage).stderr_has("fpga");
}

#[test]
fn a_cancellation_lifts_when_its_cause_runs_again_or_in_a_higher_attempt() {
    let ci = pipeline("cancel-build");
    ci.sh("touch once.lint; shard-plan run lint-1 || shard-plan run lint-1; shard-plan run unit-1").succeeds();
    ci.sh("shard-plan cancel --reason superseded; shard-plan run sim-1")
        .fails_with(Exit::Cancelled)
        .stderr_has("superseded");
    ci.sh("SHARDYARD_ATTEMPT=2 shard-plan run sim-1; timing-merge report").succeeds();
}

#[test]
fn a_rerun_of_one_platform_keeps_the_other_results_and_leaves_passed_shards_alone() {
    let ci = pipeline("continue");
    ci.sh("touch fail.u fail.s2; shard-plan run --all").fails_with(Exit::No);
    take_ran(&ci);
    ci.sh("rm fail.*; shard-plan rerun --platform fpga; shard-plan run lint-1; shard-plan run sim-1").succeeds();
    assert_eq!(take_ran(&ci), "cleanup s2");
    assert_eq!(statuses(&report(&ci, Exit::No)["platforms"]), "default failed, fpga passed");
    ci.sh("touch fail.u; shard-plan run --all --platform default").fails_with(Exit::No);
    assert_eq!(take_ran(&ci), "u");
}

#[test]
fn a_rerun_leaves_a_running_shard_alone() {
    let ci = planned("a b", "");
    ci.write("hold.a", "");
    let shard = ci.start_sh("shard-plan run");
    held(&ci, "a");
    ci.sh("shard-plan rerun; rm hold.a").succeeds().stderr_has("still running");
    shard.wait().succeeds();
    report(&ci, Exit::Done);
}

#[test]
fn a_timeout_fails_the_test_that_hung_and_keeps_the_others() {
    let ci = planned("a b c", "[[stage]]\nname = 's'\ntimeout = '5s'\ncleanup = 'echo cleanup >>ran'");
    ci.sh("touch hold.b; shard-plan run").fails_with(Exit::Busy).stderr_has("timed out");
    assert!(!is_alive(held(&ci, "b")));
    assert_eq!((take_ran(&ci), counts(&report(&ci, Exit::No))), ("a b cleanup".to_owned(), [1, 1, 0, 0, 1]));
    ci.sh("rm hold.b; shard-plan rerun; shard-plan run; timing-merge report").succeeds();
    assert_eq!(take_ran(&ci), "b c cleanup");
}

#[test]
fn a_signal_stops_the_tree_and_cleans_up_also_through_run_all() {
    for (name, number, command) in [("TERM", 15, "run sim-1"), ("HUP", 1, "run --all --platform fpga")] {
        let ci = pipeline("cancel-build");
        ci.write("hold.s2", "");
        let shard = ci.start_sh(&format!("exec shard-plan {command}"));
        let child = held(&ci, "s2");
        shard.signal(name);
        shard.wait().fails_with(Exit::Signal(number));
        assert!(!is_alive(child));
        assert_eq!((take_ran(&ci), counts(&report(&ci, Exit::No))), ("cleanup s1 s2".to_owned(), [1, 0, 0, 0, 3]));
    }
}

#[test]
fn a_command_that_ignores_term_is_killed() {
    let ci = planned("a", "[[stage]]\nname = 's'\ncommand = 'trap \"\" TERM; one-test'");
    ci.write("hold.a", "");
    let shard = ci.start_sh("shard-plan run");
    let child = held(&ci, "a");
    ci.sh("shard-plan cancel").succeeds();
    shard.wait().fails_with(Exit::Cancelled);
    assert!(!is_alive(child));
}

#[test]
fn a_shard_rides_out_an_outage_of_the_storage() {
    let ci = planned("a b", "");
    ci.write("hold.a", "");
    let shard = ci.start_sh("shard-plan run");
    held(&ci, "a");
    ci.sh("mv root away; rm hold.a").succeeds();
    shard.wait_for_stderr("waiting for the storage");
    ci.sh("mv -T away root").succeeds();
    shard.wait().succeeds();
    assert_eq!(counts(&report(&ci, Exit::Done)), [2, 0, 0, 0, 0]);
}

const HANGING_CLEANUP: &str = "[[stage]]\nname = 's'\ncleanup = 'SHARDYARD_TEST=cleanup one-test'";

#[test]
fn a_cleanup_that_hangs_is_stopped_at_its_limit() {
    let ci = planned("a", &format!("{HANGING_CLEANUP}\ntimeout = '10s'"));
    ci.sh("touch hold.cleanup; shard-plan run").succeeds().stderr_has("`cleanup` was stopped at its limit");
    assert!(!is_alive(held(&ci, "cleanup")));
}

#[test]
fn a_second_signal_ends_a_cleanup_that_hangs() {
    for command in ["run", "run --all"] {
        let ci = planned("a", HANGING_CLEANUP);
        ci.sh("touch hold.a hold.cleanup").succeeds();
        let mut shard = ci.start_sh(&format!("exec shard-plan {command}"));
        held(&ci, "a");
        shard.signal("TERM");
        let child = held(&ci, "cleanup");
        // Signals that follow each other at once count as one.
        assert!(ci.sh("sleep 0.2").code() == 0 && !shard.has_ended());
        shard.signal("TERM");
        shard.wait().fails_with(Exit::Signal(15));
        crate::harness::wait_until("the cleanup's tree is gone", || !is_alive(child));
    }
}

#[test]
fn one_signal_that_reaches_a_shard_by_two_ways_spares_its_cleanup() {
    let ci = planned("a", "[[stage]]\nname = 's'\ncleanup = 'sleep 1; touch cleaned'");
    ci.write("hold.a", "");
    let all = ci.start_sh("exec shard-plan run --all");
    held(&ci, "a");
    all.signal_group("TERM");
    all.wait().fails_with(Exit::Signal(15));
    assert!(ci.exists("cleaned"));
}
