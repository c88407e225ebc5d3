//! `order = "risk"`.

use common::Exit;

use super::{project, shards};
use crate::harness::Sandbox;

const TESTS: &str = "a b c d e f g h i j k l m n o p";

/// Build 8 of a branch, after `failing` failed in the trunk's build 7. Every test is estimated alike.
fn after_failures(failing: &str, config: &str) -> Sandbox {
    let ci = project(TESTS, &format!("[[stage]]\nname = 's'\n{config}")).with("SHARDYARD_BRANCH", "main");
    failing.split(' ').for_each(|test| ci.write(&format!("once.{test}"), ""));
    ci.sh("shard-plan make; shard-plan run --all || true; timing-merge update --timings unused.json; rm ran")
        .succeeds();
    ci.in_build("soc", "8").with("SHARDYARD_BRANCH", "topic")
}

#[test]
fn what_failed_and_what_is_new_start_first_in_a_shard_and_in_the_queue() {
    let ci = after_failures("n", "");
    ci.sh("printf '\\nz' >>tests.txt; shard-plan make --order risk; shard-plan run").succeeds();
    assert_eq!(ci.lines("ran").concat(), "nzabcdefghijklmop");
    ci.sh("rm ran; export SHARDYARD_BUILD=9; shard-plan make --order risk; shard-plan work; timing-merge report")
        .succeeds();
    assert_eq!(ci.lines("ran").concat(), "nzabcdefghijklmop");
}

#[test]
fn risky_tests_are_spread_over_the_shards_and_lead_them() {
    let ci = after_failures("a e i m", "shards = 4\nworkers = 2\norder = 'risk'");
    ci.sh("shard-plan make").succeeds();
    let lists = shards(&ci);
    assert!(lists.iter().all(|list| list.len() == 4 && "aeim".contains(&list[0])), "{lists:?}");
}

#[test]
fn a_build_that_max_failures_stopped_still_teaches_what_failed() {
    let ci = after_failures("c", "max_failures = 1");
    ci.sh("shard-plan make --order risk").succeeds();
    assert_eq!(shards(&ci)[0][0], "c");
}

#[test]
fn a_runner_that_picks_its_own_order_refuses_it() {
    let ci = project("a", "[[stage]]\nname = 's'\nrunner = 'bazel'\norder = 'risk'");
    ci.sh("shard-plan make").fails_with(Exit::BadInput).stderr_has("order: the runner bazel cannot honour it");
    ci.sh("shard-plan make --order fast").fails_with(Exit::Usage).stderr_has("inventory, risk");
}
