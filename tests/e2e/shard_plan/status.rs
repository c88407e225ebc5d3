//! `timing-merge status`, and what else shows a build while it runs.

use common::Exit;
use serde_json::{Value, json};

use super::{held, planned, project, report};
use crate::harness::{Sandbox, have, is_alive, wait_until};

fn builds(ci: &Sandbox) -> Vec<Value> {
    ci.sh("timing-merge status --json").succeeds().json()["builds"].as_array().unwrap().clone()
}

fn names(ci: &Sandbox) -> String {
    builds(ci).iter().map(|it| it["build"].as_str().unwrap().to_owned()).collect::<Vec<_>>().join(" ")
}

fn fields(object: &Value, names: &str) -> Value {
    names.split(' ').map(|name| object.get(name).unwrap_or_else(|| panic!("no {name} in {object}")).clone()).collect()
}

/// The first shard's `why`, on which every program must agree.
fn why(ci: &Sandbox) -> String {
    let listing = ci.sh("shard-plan list --json").succeeds().json();
    let all = [&builds(ci)[0], &report(ci, Exit::No), &listing].map(|it| it["shards"][0]["why"].clone());
    assert!(all.iter().all(|it| *it == all[0]), "{all:?}");
    all[0].as_str().unwrap().to_owned()
}

#[test]
fn a_running_build_shows_its_progress_and_a_killed_one_is_dead() {
    let ci = project("a b c d", "").with("SHARDYARD_COMMIT", "c0ffee").with("SHARDYARD_BRANCH", "main");
    ci.sh("timing-merge status").succeeds().stdout_is("No build is running.\n");
    ci.sh("shard-plan make; touch fail.a hold.c").succeeds();
    let mut shard = ci.start_sh("exec shard-plan run");
    let (child, host) = (held(&ci, "c"), sys::host::name());
    wait_until("the start is recorded", || builds(&ci)[0]["shards"][0]["running"] == json!(["c"]));
    let build = builds(&ci).remove(0);
    assert_eq!(
        fields(&build, "job build commit branch tests finished failed"),
        json!(["soc", "7", "c0ffee", "main", 4, 2, 1])
    );
    assert_eq!(fields(&build["shards"][0], "name hosts dead"), json!(["tests-1", [host], false]));
    assert!(build["eta_seconds"].is_number() && build["failures"][0]["id"] == "a", "{build}");
    assert_eq!(why(&ci), format!("has 1 failed test; it still runs on {host}"));
    let text =
        ci.sh("timing-merge status").succeeds().stdout_has("soc #7 at c0ffee on main: 2 of 4 tests, 1 failed, about ");
    text.stdout_has(&format!("tests-1  running  2/4  {host}  c\n")).stdout_has("failed: a");

    shard.kill();
    wait_until("the test's tree is gone", || !is_alive(child) && builds(&ci)[0]["shards"][0]["dead"] == true);
    assert_eq!(why(&ci), format!("has 1 failed test; it is dead, since its lease on {host} has lapsed"));
    assert_eq!(builds(&ci)[0]["eta_seconds"], Value::Null);
    ci.sh("timing-merge status").stdout_has("tests-1  DEAD").stdout_has("no end in sight");
    ci.sh("shard-plan list").stdout_has("dead, 2 done");
}

#[test]
fn a_silent_run_or_agent_is_shown_as_dead_and_loses_nothing_by_that() {
    for how in ["run", "work"] {
        let ci = planned("a b", "").with("SHARDYARD_LEASE", "2s");
        ci.write("hold.a", "");
        let shard = ci.start_sh(&format!("exec shard-plan {how}"));
        held(&ci, "a");
        let is_dead = || builds(&ci)[0]["shards"][0]["dead"] == true;
        // A stopped process still exists, so only its lease tells, as for one on another machine.
        shard.signal("STOP");
        wait_until("its lease has lapsed", is_dead);
        assert!(why(&ci).starts_with("did not finish: it is dead"));
        assert!(how == "run" || report(&ci, Exit::No)["agents"][0]["state"] == "died");
        shard.signal("CONT");
        wait_until("its lease is renewed", || !is_dead());
        ci.sh("timing-merge report").stdout_has("did not finish: it still runs on ");
        ci.sh("rm hold.a").succeeds();
        shard.wait().succeeds();
        assert_eq!(names(&ci), "");
    }
}

#[test]
fn the_expected_end_follows_needs_workers_and_the_clock() {
    let stages = "[[stage]]\nname = 'x'\npaths = ['a', 'b']\nworkers = 2\n[[stage]]\nname = 'y'\nneeds = ['x']\n";
    let ci = project("a b c", stages);
    ci.write("times.json", r#"{"a": 3000, "b": 2000, "c": 500}"#);
    ci.sh("shard-plan make --timings times.json; touch hold.a hold.b").succeeds();
    let left = || builds(&ci)[0]["eta_seconds"].as_f64().unwrap();
    assert_eq!(left(), 3500.0);
    let _shard = ci.start_sh("exec shard-plan run x");
    wait_until("both tests run", || builds(&ci)[0]["shards"][0]["running"] == json!(["a", "b"]));
    ci.sh("touch -d '1000 seconds ago' root/builds/soc/7/results/x-1/*/run.json").succeeds();
    assert!((2300.0..=2500.0).contains(&left()), "{}", left());
}

#[test]
fn an_ended_build_shows_again_whenever_it_goes_on() {
    let ci = project("a b", "");
    ci.write("fail.a", "");
    for (build, how) in [(9, "run"), (10, "work")] {
        ci.sh(&format!("export SHARDYARD_BUILD={build}; shard-plan make; shard-plan {how}")).fails_with(Exit::No);
    }
    assert_eq!([names(&ci), names(&ci)], ["", ""]);
    ci.sh("for n in 9 10; do SHARDYARD_BUILD=$n shard-plan rerun; done").succeeds();
    assert_eq!(names(&ci), "9 10");
    assert_eq!(fields(&builds(&ci)[0], "tests finished failed"), json!([2, 1, 0]));
    ci.sh("rm fail.a; for n in 9 10; do SHARDYARD_BUILD=$n shard-plan work; done").succeeds();
    assert_eq!(names(&ci), "");

    ci.sh("shard-plan make; shard-plan run; timing-merge status; touch hold.a").succeeds();
    let mut again = ci.start_sh("exec shard-plan run");
    held(&ci, "a");
    assert_eq!(names(&ci), "7");
    again.kill();
    assert_eq!(names(&ci), "7");
}

#[test]
fn a_build_has_not_ended_while_a_platform_has_no_plan() {
    let ci = project("a", "[[stage]]\nname = 'x'\nplatform = 'p'\n[[stage]]\nname = 'y'\nplatform = 'q'\n");
    ci.sh("shard-plan make --platform p; shard-plan run x").succeeds();
    assert_eq!(fields(&builds(&ci)[0], "unplanned_platforms eta_seconds"), json!([["q"], null]));
    ci.sh("shard-plan cancel").succeeds();
    assert_eq!(names(&ci), "");
}

#[test]
fn status_goes_on_past_damage() {
    let ci = project("a", "").in_build("soc/fix ##[error]", "1");
    ci.sh("for n in 1 2 3 4; do SHARDYARD_BUILD=$n shard-plan make; done; SHARDYARD_BUILD=3 shard-plan run").succeeds();
    ci.sh("cd root; echo { >ended-builds.json; touch builds/stray; cd builds/soc*; touch 5; mkdir 6
           echo { >2/plans/default.json; for run in 3/results/*/*/run.json; do echo { >$run; done")
        .succeeds();
    assert_eq!((names(&ci), &builds(&ci)[0]["job"]), ("1 4".to_owned(), &json!("soc/fix ##[error]")));
    let ran = ci.sh("timing-merge status").succeeds().stderr_has("damaged plan").stderr_has("damaged run record");
    assert_eq!(ran.never_says("##[error]").stderr.lines().count(), 2);
    ci.sh("SHARDYARD_ROOT=$PWD/unmounted timing-merge status").fails_with(Exit::Unavailable);
}

#[test]
fn run_all_shows_its_progress_on_a_terminal_only() {
    if !have("script") {
        return;
    }
    let ci = planned("a b c", "");
    ci.sh("touch fail.a hold.b").succeeds();
    let in_log = ci.start_sh(
        "mkdir log; cp tests.txt shardyard.toml hold.b log; cd log
        export SHARDYARD_BUILD=8; shard-plan make; exec shard-plan run --all",
    );
    ci.wait_for("log/pid.b");
    let on_terminal = ci.start_sh("exec script -qefc 'shard-plan run --all' screen");
    let is_progress =
        |line: &String| line.contains("1 of 3 tests, 1 failed, about ") && line.contains("left; running b");
    wait_until("the progress shows", || ci.lines("screen").iter().any(is_progress));
    ci.sh("rm hold.b log/hold.b").succeeds();
    on_terminal.wait().fails_with(Exit::No);
    in_log.wait().succeeds().never_says("left; running");
}
