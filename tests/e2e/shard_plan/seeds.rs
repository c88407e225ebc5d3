//! Seeds in the plan, and the keys that a runner cannot honour.

use std::collections::BTreeSet;

use common::Exit;

use super::{project, report, shards, sorted, take_ran};
use crate::harness::Sandbox;

const NOTE_SEED: &str = r#"echo "$SHARDYARD_TEST:$SHARDYARD_SEED" >>ran; [ ! -e "fail.$SHARDYARD_SEED" ]"#;

fn seeded(tests: &str, stage: &str) -> Sandbox {
    let ci = project(tests, &format!("[[stage]]\nname = 's'\n{stage}"));
    ci.script("bin/one-test", NOTE_SEED);
    ci
}

#[test]
fn seeds_follow_from_the_build_or_from_the_flag() {
    let ci = seeded("a b", "seeds = 3\nshards = 2");
    let seeds_of = |build: &str, flag: &str| {
        ci.sh(&format!(
            "rm -rf root/builds; export SHARDYARD_BUILD={build}; shard-plan make {flag}; shard-plan run --all"
        ))
        .succeeds();
        take_ran(&ci)
    };
    let first = seeds_of("7", "");
    assert_eq!(sorted(shards(&ci).concat()), ["a#1", "a#2", "a#3", "b#1", "b#2", "b#3"]);
    let seeds: BTreeSet<u32> = first.split(' ').map(|it| it[2..].parse().unwrap()).collect();
    assert!(seeds.len() == 6 && seeds.iter().all(|seed| (1..1 << 31).contains(seed)), "{first}");
    assert_eq!(seeds_of("7", ""), first);
    assert_ne!(seeds_of("8", ""), first);
    assert_eq!(seeds_of("8", "--seed 5"), seeds_of("9", "--seed 5"));
}

#[test]
fn a_retry_and_a_rerun_keep_the_seed() {
    let ci = seeded("a", "seeds = 4\nretries = 1");
    ci.sh("export SHARDYARD_BUILD=6; shard-plan make --seed 1; shard-plan run").succeeds();
    let failing = ci.lines("ran").remove(2);
    ci.sh(&format!("rm ran; touch fail.{}; shard-plan make --seed 1", &failing[2..])).succeeds();
    ci.sh("shard-plan work").fails_with(Exit::No);
    assert_eq!(take_ran(&ci).matches(&failing).count(), 2);
    assert_eq!(report(&ci, Exit::No)["failures"][0]["id"], "a#3");
    ci.sh("rm fail.*; shard-plan rerun; shard-plan run; timing-merge report").succeeds();
    assert_eq!(take_ran(&ci), failing);
}

#[test]
fn a_group_runs_whole_for_each_seed_and_seeds_share_one_estimate() {
    let tests = "{\"id\": \"a\", \"group\": \"g\"}\n{\"id\": \"b\", \"group\": \"g\", \"seeds\": 2}\nc\n";
    let ci = seeded(tests, "shards = 3");
    ci.sh("shard-plan make; shard-plan run --all; timing-merge update").succeeds();
    assert_eq!(sorted(shards(&ci).iter().map(|it| it.join(" ")).collect()), ["a#1 b#1", "a#2 b#2", "c"]);
    ci.sh("SHARDYARD_BUILD=8 shard-plan make").succeeds().stderr_has("3 of 3 tests have a timing");
    ci.sh("timing-merge show").succeeds().never_says("a#");
}

#[test]
fn a_bad_or_unhonoured_key_is_refused_with_its_line() {
    for (keys, words) in [
        ("seeds = 0", "seeds"),
        ("seeds = 10001", "10000"),
        ("fail_patterns = ['(']", "not a regular expression"),
        ("test_timeout = '0s'", "zero"),
        ("seeds = 2\nrunner = 'none'\ncommand = 'true'", "no runner cannot honour"),
        ("silence_timeout = '1m'\nrunner = 'bazel'", "bazel cannot honour"),
    ] {
        let ci = seeded("a", keys);
        for command in ["shard-plan check 2>&1", "shard-plan make 2>&1"] {
            ci.sh(command).fails_with(Exit::BadInput).stdout_has("shardyard.toml:6").stdout_has(words);
        }
    }
    for (tests, keys, words) in [
        ("{\"id\": \"a\", \"seeds\": 0}\n", "", ":1: \"a\" has 0 seeds"),
        ("{\"id\": \"a\", \"timeout\": \"soon\"}\n", "", ":1: the timeout"),
        ("{\"id\": \"a\", \"timeout\": 5}\n", "runner = 'none'\ncommand = 'true'", "cannot honour"),
        ("{\"id\": \"a\", \"seeds\": 2}\na#2\n", "", "has a test a#2"),
    ] {
        seeded(tests, keys).sh("shard-plan make").fails_with(Exit::BadInput).stderr_has(words);
    }
}
