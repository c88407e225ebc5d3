//! Watching changes no verdict.

use common::Exit;

use crate::harness::{have, send_signal};
use crate::shard_plan::reuse_records::{build, reusing};
use crate::shard_plan::{counts, failure, report, take_ran};

#[test]
fn statuses_signals_stops_and_children_are_as_without_a_watcher() {
    let ci = reusing("test_timeout = '2m'");
    ci.write("do.a", "kill -SEGV $$");
    ci.write("do.b", "exit 7");
    let text = r#"trap 'echo caught >caught' USR1; kill -USR1 $$; [ -e caught ]
        sh -c 'kill -STOP $$; touch continued' & child=$!
        until grep -qi '^State:.*stop' /proc/$child/status && grep -q '^SigPnd:.0*$' /proc/$child/status; do sleep 0.01; done
        until [ -e continued ]; do kill -CONT $child || :; sleep 0.01; done; wait
        ! sh -c 'yes | head -1' 2>&1 | grep Broken"#;
    ci.write("do.c", text);
    ci.sh("shard-plan make; shard-plan run").fails_with(Exit::No);
    let report = report(&ci, Exit::No);
    assert_eq!(counts(&report), [1, 2, 0, 0, 0]);
    failure(&report, "a", &["signal 11"]);
    failure(&report, "b", &["status 7"]);
}

#[test]
fn a_stopped_process_stays_stopped() {
    let ci = reusing("test_timeout = '1s'");
    ci.write("tests.txt", "c\n");
    ci.write("do.c", "kill -STOP $$");
    ci.sh("shard-plan make; shard-plan run").fails_with(Exit::No);
    failure(&report(&ci, Exit::No), "c", &["timed out"]);
}

#[test]
fn a_test_that_traces_runs_again_unwatched_at_no_cost_in_retries_and_so_in_later_builds() {
    if !have("strace") {
        return;
    }
    let ci = reusing("");
    ci.write("do.b", "strace -o /dev/null true");
    ci.write("do.c", "! strace -o /dev/null true || exit 1");
    assert_eq!(build(&ci, ""), "a b b c c");
    let ci = ci.with("SHARDYARD_BUILD", "1");
    assert_eq!(counts(&report(&ci, Exit::No)), [2, 1, 0, 0, 0]);
    assert_eq!(build(&ci, ""), "b c");
}

#[test]
fn an_ordinary_user_is_watched_and_a_setuid_program_still_works_for_one() {
    let ci = reusing("");
    ci.write("do.c", "[ $(./whoami -u) = 0 ]");
    let build = "shard-plan make; shard-plan run; timing-merge update";
    let text = format!(
        r#"install -m 4755 /usr/bin/id whoami; chmod a+w . ran; chmod -R a+rwX root home
        for n in 1 2; do SHARDYARD_BUILD=$n $a sh -ec '{build}; shard-plan why c' >why; done; cat why; echo $(cat ran)"#
    );
    if let Some(ran) = ci.on_own_machine(&["shard-plan", "timing-merge"], &text) {
        ran.succeeds().stdout_has("raises its privileges").stdout_has("a b c c c\n");
    }
}

#[test]
fn a_test_whose_watcher_is_killed_fails_and_is_not_recorded() {
    let ci = reusing("");
    ci.write(
        "do.c",
        "awk '/TracerPid/ { print $2 }' /proc/self/status >new; mv new watcher; while [ -e hold ]; do sleep 0.02; done",
    );
    let run = ci.start_sh("touch hold; shard-plan make; exec shard-plan run");
    ci.wait_for("watcher");
    send_signal("KILL", ci.read("watcher").trim().parse().ok().filter(|&pid| pid > 1).unwrap());
    run.wait().fails_with(Exit::No);
    ci.sh("rm hold; timing-merge update").succeeds();
    assert_eq!([take_ran(&ci), build(&ci, "")], ["a b c", "c"]);
}

#[test]
fn a_build_inside_a_watched_test_is_watched_too() {
    let ci = reusing("");
    ci.write(
        "inner/shardyard.toml",
        "runner = 'each'\ncollect = 'echo t'\ncommand = 'cat data'\n[[stage]]\nname = 'i'\nreuse = true\naudit = 0",
    );
    let inner = "export SHARDYARD_ROOT=$(mktemp -d); unset SHARDYARD_BUILD_DIR; cd inner
        for n in 1 2; do export SHARDYARD_BUILD=$n; shard-plan make; shard-plan run; timing-merge update; done
        timing-merge report >../said; rm -r $SHARDYARD_ROOT";
    ci.write("do.c", inner);
    assert_eq!(build(&ci, "touch inner/data"), "a b c");
    assert!(ci.read("said").contains("1 reused"), "{}", ci.read("said"));
    assert_eq!(build(&ci, "echo >inner/data"), "c");
}
