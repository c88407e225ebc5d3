//! The record of outcomes that `update` writes.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::{case, passes, suite};
use crate::harness::{Random, Sandbox};

const RECORD: &str = "root/timings/soc.outcomes";
const BROKEN: &str = "<failure message=\"the fifo has overflowed\"/>";
const GIT: &str = "git -c user.name=ci -c user.email=ci@example.org";
const BUILD: &str = "shard-plan make && { shard-plan run tests-1 || :; timing-merge update && timing-merge update; }";

fn sandbox() -> Sandbox {
    let ci = Sandbox::new().in_build("soc", "1").with("SHARDYARD_BRANCH", "main");
    ci.write("good.xml", passes(&[("a::t", 1.0)]));
    ci.write("bad.xml", suite(&[case("a::t", 1.0, BROKEN)]));
    ci
}

/// The test `b` fails while the file `broken` exists.
fn project() -> Sandbox {
    let ci = sandbox();
    ci.write("one", "[ $SHARDYARD_TEST = a ] || [ ! -e broken ] || { echo 'ERROR: the fifo has overflowed'; exit 1; }");
    ci.write(
        "shardyard.toml",
        "runner = 'each'\ncollect = 'echo a; echo b'\ncommand = 'sh one'\n[[stage]]\nname = 'tests'\nshards = 1",
    );
    ci
}

/// Each test's id, state, runs and failures.
fn states(ci: &Sandbox, flags: &str) -> Vec<String> {
    let shown = ci.sh(&format!("timing-merge history --format json {flags} '*'")).succeeds().json();
    let row = |it: &Value| format!("{} {} {} {}", it["id"], it["state"], it["runs"], it["failures"]).replace('"', "");
    let mut rows: Vec<String> = shown["tests"].as_array().unwrap().iter().map(row).collect();
    rows.sort();
    rows
}

#[test]
fn a_run_counts_once_and_a_rerun_that_passes_is_a_flake() {
    let ci = project().with("SHARDYARD_COMMIT", "c1");
    ci.sh(&format!(": >broken; {BUILD}")).succeeds();
    assert_eq!(states(&ci, ""), ["a passing 1 0", "b failing 1 1"]);
    ci.sh("rm broken; shard-plan rerun && shard-plan run tests-1 && timing-merge update").succeeds();
    let once = ci.read(RECORD);
    ci.sh("timing-merge update && prune --keep 0 --days 0").succeeds();
    assert_eq!(ci.read(RECORD), once);
    assert_eq!(states(&ci, ""), ["a passing 1 0", "b flaky 1 1"]);
}

#[test]
fn a_test_that_was_cancelled_has_no_outcome() {
    let ci = project();
    ci.write("one", "[ ! -e first ] || { : >second; exec sleep 60; }; : >first");
    ci.sh("shard-plan make").succeeds();
    let run = ci.start(&["shard-plan", "run", "tests-1"]);
    ci.wait_for("second");
    run.signal("TERM");
    run.wait();
    ci.sh("timing-merge update").succeeds();
    assert_eq!(states(&ci, ""), ["a passing 1 0"]);
}

#[test]
fn edits_to_tracked_files_and_unknown_builds_record_nothing() {
    let ci = project();
    ci.sh("SHARDYARD_BUILD= timing-merge update --timings times.json good.xml").succeeds();
    ci.sh(&format!("git init -q && git add one times.json && {GIT} commit -qm one && echo >>one")).succeeds();
    ci.sh("timing-merge update good.xml").succeeds().stderr_has("uncommitted edits");
    ci.sh("shard-plan make && shard-plan run tests-1 && git checkout -q one && timing-merge update").succeeds();
    assert!(!ci.exists(RECORD));
    ci.sh(&format!("export SHARDYARD_BUILD=2; {BUILD}")).succeeds();
    ci.sh("echo >>times.json; SHARDYARD_BUILD=3 timing-merge update --timings times.json bad.xml").succeeds();
    assert_eq!(states(&ci, ""), ["a passing 1 0", "a::t failing 1 1", "b passing 1 0"]);
}

#[test]
fn only_the_trunks_builds_are_the_trunks_and_their_numbers_order_them() {
    let ci = sandbox();
    ci.write("shardyard.toml", "trunk = 'dev'");
    for (variables, report) in [
        ("SHARDYARD_BUILD=10 SHARDYARD_BRANCH=dev", "good"),
        ("SHARDYARD_BUILD=9 SHARDYARD_BRANCH=dev", "bad"),
        ("SHARDYARD_BUILD=11 SHARDYARD_BRANCH=main", "bad"),
        ("SHARDYARD_BUILD=12 SHARDYARD_BRANCH=", "bad"),
        ("SHARDYARD_BUILD=13 SHARDYARD_BRANCH=dev BUILD_TAG=x CHANGE_ID=4", "bad"),
        ("SHARDYARD_BUILD=14 SHARDYARD_BRANCH= BUILD_TAG=x BRANCH_NAME=dev TAG_NAME=dev", "bad"),
    ] {
        ci.sh(&format!("{variables} timing-merge update --outcomes o.json {report}.xml")).succeeds();
    }
    assert_eq!(states(&ci, "--outcomes o.json"), ["a::t passing 2 1"]);
    assert!(!ci.exists(RECORD));
}

#[test]
fn two_cases_with_one_id_are_no_flake() {
    let ci = sandbox();
    ci.write("both.xml", suite(&[case("a::t", 1.0, BROKEN), case("a::t", 1.0, "")]));
    ci.sh("timing-merge update both.xml").succeeds();
    assert_eq!(states(&ci, ""), ["a::t failing 1 1"]);
}

#[test]
fn concurrent_updates_lose_no_outcome() {
    let ci = sandbox();
    let start = |n: usize| {
        ci.write(&format!("{n}.xml"), suite(&[case(&format!("own::t{n:02}"), 1.0, BROKEN), case("all::t", 1.0, "")]));
        ci.start_sh(&format!("SHARDYARD_BUILD={} timing-merge update {n}.xml", n / 2))
    };
    for update in (0..32).map(start).collect::<Vec<_>>() {
        update.wait().succeeds();
    }
    let own = (0..32).map(|n| format!("own::t{n:02} failing 1 1"));
    assert_eq!(states(&ci, ""), ["all::t passing 16 0".to_owned()].into_iter().chain(own).collect::<Vec<_>>());
}

#[test]
fn an_update_that_is_killed_leaves_the_record_readable() {
    let (ci, mut random) = (sandbox().with("SHARDYARD_LEASE", "0.5s"), Random(16));
    ci.write("many.xml", suite(&(0..500).map(|n| case(&format!("m::t{n}"), 1.0, BROKEN)).collect::<Vec<_>>()));
    let began = Instant::now();
    ci.sh("timing-merge update many.xml").succeeds();
    let (usual, mut builds) = (began.elapsed().as_micros() as u64, 1);
    for round in 0..std::env::var("SHARDYARD_ROUNDS").map_or(15, |it| it.parse().unwrap()) {
        let mut update = ci.start_sh(&format!("SHARDYARD_BUILD={} exec timing-merge update many.xml", round + 2));
        std::thread::sleep(Duration::from_micros(random.below(usual * 3 / 2)));
        update.kill();
        let shown = ci.sh("timing-merge history --format json m::t7").succeeds().never_says("damaged").json();
        let runs = shown["tests"][0]["runs"].as_u64().unwrap();
        assert!(runs == builds || runs == builds + 1, "{runs} runs after {builds}");
        builds = runs;
    }
    ci.sh("SHARDYARD_BUILD=0 timing-merge update good.xml").succeeds().stderr_has("recorded the outcomes");
}

#[test]
fn a_damaged_record_is_set_aside_and_a_newer_or_foreign_one_is_left_alone() {
    let ci = project();
    ci.sh("timing-merge update bad.xml").succeeds();
    let sound = ci.read(RECORD);
    for damaged in [&sound[..sound.len() / 2], &sound.replace("[\"a::t\"]", "[]"), "\0\0\0"] {
        ci.write(RECORD, damaged);
        ci.sh("shard-plan make --dry-run && timing-merge update good.xml").succeeds().stderr_has("set aside");
        assert_eq!(ci.read(&format!("{RECORD}.damaged")), damaged);
        assert_eq!(states(&ci, ""), ["a::t passing 1 0"]);
        ci.sh(&format!("rm {RECORD}.damaged")).succeeds();
    }
    ci.write(RECORD, "{\"version\":99}");
    ci.sh(BUILD).succeeds().stderr_has("version 99");
    assert_eq!(ci.read(RECORD), "{\"version\":99}");
    for other in ["good.xml", "root/timings/soc.json"] {
        let before = ci.read(other);
        ci.sh(&format!("timing-merge update --outcomes {other} good.xml")).succeeds().stderr_has("is not a record");
        assert_eq!(ci.read(other), before);
    }
}
