//! `max_failures`.

use common::Exit;

use super::{counts, held, planned, report, statuses, take_ran};
use crate::harness::{Sandbox, is_alive};

#[test]
fn the_failures_of_all_shards_stop_the_stage_and_a_rerun_goes_on() {
    let config = "[[stage]]\nname = 's'\nshards = 4\nmax_failures = 2\n[[stage]]\nname = 'other'\nstep = 'true'";
    let ci = planned("a b c d e f g h", config);
    ci.sh("touch fail.a fail.b hold.c; shard-plan run s-1").fails_with(Exit::No);
    let third = ci.start_sh("shard-plan run s-3");
    let child = held(&ci, "c");
    ci.sh("shard-plan run s-2").fails_with(Exit::No).stderr_has("max_failures");
    third.wait().fails_with(Exit::Cancelled);
    assert!(!is_alive(child));
    ci.sh("shard-plan run other-1; shard-plan run s-4").fails_with(Exit::Cancelled).stderr_has("after 2 failures");
    assert_eq!(take_ran(&ci), "a b c e");
    let found = report(&ci, Exit::No);
    assert_eq!(statuses(&found["shards"]), "s-1 failed, s-2 failed, s-3 cancelled, s-4 cancelled, other-1 passed");
    assert_eq!(counts(&found), [1, 2, 0, 0, 5]);
    ci.sh("timing-merge report").fails_with(Exit::No).stdout_has("stopped at its max_failures");

    ci.sh("rm fail.* hold.*; shard-plan rerun; shard-plan run --all; timing-merge report").succeeds();
    assert_eq!(take_ran(&ci), "a b c d f g h");
}

#[test]
fn agents_stop_too_and_what_needs_the_stage_does_not_wait() {
    let config = "[[stage]]\nname = 's'\nmax_failures = 2\n[[stage]]\nname = 'next'\nstep = 'true'\nneeds = ['s']";
    let ci = planned("a b c d e", config);
    ci.sh("touch hold.a fail.b fail.c").succeeds();
    let first = ci.start_sh("shard-plan work");
    held(&ci, "a");
    ci.sh("shard-plan work").fails_with(Exit::No);
    first.wait().fails_with(Exit::Cancelled);
    ci.sh("shard-plan work").fails_with(Exit::Cancelled);
    assert_eq!((take_ran(&ci), counts(&report(&ci, Exit::No))), ("a b c".to_owned(), [0, 2, 0, 0, 3]));
    ci.sh("rm fail.* hold.*; shard-plan rerun; shard-plan work; timing-merge report").succeeds();
}

#[test]
fn only_failures_with_no_retry_left_count_and_on_failure_follows() {
    let config = "[[stage]]\nname = 's'\nmax_failures = 1\nretries = 1\non_failure = 'cancel-build'";
    let ci = planned("a b c d e", config);
    ci.sh("touch once.a fail.c; shard-plan run").fails_with(Exit::No).stderr_has("cancelling the build");
    assert_eq!(ci.lines("ran").concat(), "aabcc");
    ci.sh("shard-plan cancel --check").fails_with(Exit::Cancelled);
    ci.sh("rm fail.c; shard-plan run; timing-merge report").succeeds();
}

#[test]
fn an_excused_failure_does_not_count() {
    let ci = planned("a b c", "quarantine = ['a']\n[[stage]]\nname = 's'\nmax_failures = 1");
    ci.sh("touch fail.a; shard-plan run").succeeds();
    assert_eq!(take_ran(&ci), "a b c");
}

#[test]
fn pytest_retries_at_once_and_stops() {
    let Some(ci) = Sandbox::new().with_pytest("SHARDYARD_TEST_PYTHON") else { return };
    ci.write("shardyard.toml", "runner = 'pytest'\n[[stage]]\nname = 's'\nmax_failures = 1\nretries = 1");
    let tests = "import os, time\ndef test_a(): pass\ndef test_b(): assert os.path.exists('mended')\n\
                 def test_c(): pass\ndef test_d():\n    while not os.path.exists('mended'): time.sleep(0.05)\n";
    ci.write("test_it.py", tests);
    ci.sh("shard-plan make; shard-plan run").fails_with(Exit::No);
    let [_, failed, _, _, missing] = counts(&report(&ci, Exit::No));
    assert!(failed == 1 && missing >= 1, "{failed} failed, {missing} missing");
    ci.sh("touch mended; shard-plan rerun; shard-plan run; timing-merge report").succeeds();
}
