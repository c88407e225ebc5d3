//! `work`: agents that share a queue.

use common::Exit;
use serde_json::json;

use super::{counts, held, planned, project, report, sorted, statuses, strings, take_ran};
use crate::harness::{Running, Sandbox, is_alive, wait_until};

fn numbered(count: usize) -> String {
    (0..count).map(|n| format!("t{n:03}")).collect::<Vec<_>>().join(" ")
}

fn agent(ci: &Sandbox) -> Running {
    ci.start_sh("exec shard-plan work")
}

fn agents(ci: &Sandbox, count: usize) -> Vec<i32> {
    (0..count).map(|_| agent(ci)).collect::<Vec<_>>().into_iter().map(|it| it.wait().code()).collect()
}

#[test]
fn many_agents_run_each_test_once_and_one_that_comes_late_finds_nothing() {
    let ci = planned(&numbered(120), "[[stage]]\nname = 's'\nworkers = 2");
    assert_eq!((agents(&ci, 6), agents(&ci, 1)), (vec![0; 6], vec![0]));
    assert_eq!((take_ran(&ci), counts(&report(&ci, Exit::Done))), (numbered(120), [120, 0, 0, 0, 0]));
    let listing = ci.sh("shard-plan list --json").succeeds().json();
    let by_agents = listing["agents"].as_array().unwrap().iter().flat_map(|it| strings(&it["tests"])).collect();
    assert_eq!(sorted(by_agents).join(" "), numbered(120));
}

#[test]
fn without_a_plan_or_a_shared_directory_nothing_runs() {
    let ci = project("a", "");
    ci.sh("shard-plan work").fails_with(Exit::NotFound).stderr_has("no plan");
    ci.sh("unset SHARDYARD_ROOT; shard-plan make; shard-plan work").fails_with(Exit::Unavailable).stderr_has("share");
    assert_eq!(take_ran(&ci), "");
}

#[test]
fn long_tests_go_first_and_groups_and_pins_stay_with_one_agent() {
    let test = |id: &str, key: &str, value| format!("{}\n", json!({ "id": id, key: value }));
    let chain = ["g2", "g3", "g1"].map(|id| test(id, "group", json!("g"))).concat();
    let pinned = ["p1", "p2", "p3"].map(|id| test(id, "pin", json!(2))).concat();
    let config = "[[stage]]\nname = 's'\nshards = 2\ncommand = 'echo $SHARDYARD_TEST >>ran.$SHARDYARD_RUN'";
    let ci = project(&format!("{}\n{chain}{pinned}z\n", numbered(40).replace(' ', "\n")), config);
    ci.write("times.json", r#"{"z": 900, "t001": 1, "t002": 1}"#);
    ci.sh("shard-plan make --timings times.json").succeeds();
    assert_eq!(agents(&ci, 3), [0; 3]);
    let lists = ci.sh("for list in ran.*; do xargs <$list; done").stdout;
    assert!(lists.contains("g2 g3 g1") && lists.contains("p1 p2 p3"), "{lists}");
    assert!(lists.lines().any(|list| list.starts_with('z')), "{lists}");
}

#[test]
fn an_agent_keeps_to_the_setup_that_it_has_loaded() {
    let tests: String =
        (0..60).map(|n| format!("{}\n", json!({ "id": format!("t{n}"), "setup": format!("s{}", n % 3) }))).collect();
    let ci = planned(&tests, "[[stage]]\nname = 's'\nsetup_seconds = 20\ncommand = 'echo $SHARDYARD_SETUP >>ran'");
    ci.sh("shard-plan work; uniq ran | wc -l").succeeds().stdout_is("3\n");
}

#[test]
fn a_dead_agent_s_unfinished_tests_come_back_and_its_results_stay() {
    let ci = planned("a b c d", "");
    ci.write("hold.b", "");
    let mut doomed = agent(&ci);
    let child = held(&ci, "b");
    let other = agent(&ci);
    other.wait_for_stderr("whose tests may come back");
    ci.sh("shard-plan list").succeeds().stdout_has("unfinished").stdout_has(" done");
    doomed.signal("STOP");
    ci.sh("rm hold.b").succeeds();
    doomed.kill();
    other.wait().succeeds().stderr_has("is gone");
    assert!(!is_alive(child));
    assert_eq!((take_ran(&ci), counts(&report(&ci, Exit::Done))), ("a b b c d".to_owned(), [4, 0, 0, 0, 0]));
}

#[test]
fn an_agent_that_wakes_after_it_was_taken_for_dead_changes_nothing() {
    let ci = planned("a", "").with("SHARDYARD_LEASE", "3s");
    ci.write("hold.a", "");
    let frozen = agent(&ci);
    held(&ci, "a");
    // Its test passes while it is frozen, and fails for its successor.
    frozen.signal_group("STOP");
    ci.sh("rm hold.a; shard-plan work -- false").fails_with(Exit::No);
    frozen.signal_group("CONT");
    frozen.wait().fails_with(Exit::LeaseLost);
    assert_eq!(counts(&report(&ci, Exit::No)), [0, 1, 0, 0, 0]);
}

#[test]
fn a_test_that_takes_down_two_agents_fails_and_is_not_handed_out_again() {
    let ci = planned("a b c", "");
    ci.write("hold.b", "");
    for _ in 0..2 {
        let mut doomed = agent(&ci);
        let child = held(&ci, "b");
        doomed.kill();
        wait_until("its tree is gone", || !is_alive(child));
        ci.sh("rm pid.b").succeeds();
    }
    agent(&ci).wait();
    let found = report(&ci, Exit::No);
    assert_eq!((take_ran(&ci), counts(&found)), ("a b b c".to_owned(), [2, 1, 0, 0, 0]));
    assert!(found["failures"][0]["message"].as_str().unwrap().contains("two agents died"));
    ci.sh("rm hold.b; shard-plan rerun; shard-plan work; timing-merge report").succeeds();
    assert_eq!(take_ran(&ci), "b");
}

#[test]
fn an_agent_whose_runner_is_broken_leaves_the_queue_to_the_others() {
    let ci = planned(&numbered(30), "");
    for _ in 0..3 {
        ci.sh("shard-plan work -- no-such-program").fails_with(Exit::Code(127));
    }
    ci.sh("timing-merge report").fails_with(Exit::No).stdout_has("no-such-program");
    ci.sh("shard-plan work; timing-merge report").succeeds();
    assert_eq!(take_ran(&ci), numbered(30));
}

#[test]
fn mixing_run_and_work_runs_no_test_twice() {
    for round in 0..6 {
        let ci = planned(&numbered(24), "[[stage]]\nname = 's'\nshards = 3");
        let mut commands = ["run s-1", "work", "run s-2", "work", "run s-3"];
        commands.rotate_left(round % 5);
        let started = commands.map(|command| ci.start_sh(&format!("shard-plan {command}")));
        let _ = started.map(|it| it.wait().succeeds());
        assert_eq!((take_ran(&ci), counts(&report(&ci, Exit::Done))), (numbered(24), [24, 0, 0, 0, 0]));
    }
}

const STAGES: &str = "[[stage]]\nname = 'sim'\nneeds = ['lint']\nretries = 1\npaths = ['s*']\n\
    [[stage]]\nname = 'lint'\nstep = 'SHARDYARD_TEST=lint one-test'\n\
    [[stage]]\nname = 'cuda'\nplatform = 'gpu'\npaths = ['g']";

#[test]
fn needs_platforms_and_retries_hold_for_agents() {
    let ci = planned("s1 s2 g", STAGES);
    ci.sh("touch hold.lint once.s1").succeeds();
    let [first, second] = [(); 2].map(|()| {
        let agent = ci.start_sh("shard-plan work --platform default");
        held(&ci, "lint");
        agent
    });
    second.wait_for_stderr("waiting for");
    assert_eq!(take_ran(&ci), "lint");
    ci.sh("rm hold.lint").succeeds();
    let _ = [first, second].map(|it| it.wait().succeeds());
    assert_eq!((take_ran(&ci), counts(&report(&ci, Exit::No))), ("s1 s1 s2".to_owned(), [2, 0, 0, 1, 1]));
}

#[test]
fn agents_skip_a_stage_whose_need_failed() {
    let ci = planned("s1 s2 g", STAGES);
    ci.sh("touch fail.lint; shard-plan work").fails_with(Exit::No);
    assert_eq!(statuses(&report(&ci, Exit::No)["shards"]), "sim-1 cancelled, lint-1 failed, cuda-1 passed");
}

#[test]
fn a_cancellation_stops_the_agents_and_a_rerun_takes_what_is_left() {
    let ci = planned("a b c", "");
    ci.write("hold.b", "");
    let busy = agent(&ci);
    let child = held(&ci, "b");
    ci.sh("shard-plan cancel; shard-plan work").fails_with(Exit::Cancelled);
    busy.wait().fails_with(Exit::Cancelled);
    assert!(!is_alive(child));
    assert_eq!(statuses(&report(&ci, Exit::No)["shards"]), "tests-1 cancelled");
    ci.sh("rm hold.b; shard-plan rerun; shard-plan work; timing-merge report").succeeds();
    assert_eq!(take_ran(&ci), "a b b c");
}

#[test]
fn what_a_dead_agent_staged_is_not_published() {
    let stage = "echo $SHARDYARD_RUN >$SHARDYARD_TEST; bitstream-handoff stage --board B $SHARDYARD_TEST; one-test";
    let ci = planned("a b", &format!("[[stage]]\nname = 's'\nhandoff = {{ boards = ['B'] }}\ncommand = '{stage}'"));
    ci.write("hold.b", "");
    let mut doomed = agent(&ci);
    held(&ci, "b");
    doomed.kill();
    ci.sh("rm hold.b; shard-plan work; bitstream-handoff publish; bitstream-handoff fetch --board B got").succeeds();
    ci.sh("cmp a got/a; cmp b got/b").succeeds();
}

#[test]
fn a_runner_that_is_slow_to_start_gets_large_claims() {
    let ci = planned(&numbered(600), "[[stage]]\nname = 's'\nrunner = 'none'\ncommand = 'runner'");
    let cases = r#"$(sed 's|.*|<testcase name="&" time="0.001"/>|' "$SHARDYARD_TESTS")"#;
    ci.script(
        "bin/runner",
        &format!(r#"echo >>starts; sleep 0.2; echo "<testsuite>{cases}</testsuite>" >"$SHARDYARD_RESULTS/r.xml""#),
    );
    ci.sh("shard-plan work; timing-merge report").succeeds();
    assert!(ci.lines("starts").len() <= 5, "{} starts", ci.lines("starts").len());
}

#[test]
fn the_ci_system_s_retry_of_the_agents_runs_what_failed_once_more() {
    let ci = planned("a b c", "[[stage]]\nname = 's'\non_failure = 'cancel-build'");
    ci.sh("touch once.b; shard-plan work").fails_with(Exit::No);
    take_ran(&ci);
    let ci = ci.with("SHARDYARD_ATTEMPT", "2");
    assert_eq!((agents(&ci, 3), take_ran(&ci)), (vec![0; 3], "b".to_owned()));
    ci.sh("timing-merge report; SHARDYARD_ATTEMPT= shard-plan cancel --check").succeeds();
}

#[test]
fn whoever_finds_nothing_to_run_in_a_red_stage_is_told_why() {
    let ci = planned("a b", "");
    ci.sh("touch once.b; shard-plan work").fails_with(Exit::No);
    ci.sh("shard-plan work").succeeds().stderr_has("tests-1 has 1 failed test").stderr_has("rerun");
    ci.sh("shard-plan run").fails_with(Exit::No).stderr_has("tests-1 has 1 failed test").stderr_has("rerun");
    ci.sh("SHARDYARD_ATTEMPT=2 shard-plan run; timing-merge report").succeeds();
    assert_eq!(take_ran(&ci), "a b b");
}
