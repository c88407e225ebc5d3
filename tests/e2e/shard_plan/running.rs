//! `run`, when nothing stops it.

use common::Exit;
use serde_json::json;

use super::{counts, held, planned, project, report, shards, sorted, statuses, take_ran};

#[test]
fn the_ci_system_s_node_picks_its_shard_only_if_the_counts_agree() {
    let ci = planned("a b c", "[[stage]]\nname = 's'\nshards = 3");
    ci.sh("GITLAB_CI=true CI_NODE_INDEX=3 CI_NODE_TOTAL=3 shard-plan run").succeeds();
    ci.sh("CIRCLECI=true CIRCLE_NODE_INDEX=0 CIRCLE_NODE_TOTAL=3 shard-plan run").succeeds();
    assert_eq!(take_ran(&ci), "a c");
    ci.sh("GITLAB_CI=true CI_NODE_INDEX=1 CI_NODE_TOTAL=2 shard-plan run")
        .fails_with(Exit::Usage)
        .stderr_has("2 nodes");
    ci.sh("shard-plan run").fails_with(Exit::Usage).stderr_has("--all");
    assert_eq!(take_ran(&ci), "");
}

#[test]
fn a_spare_shard_succeeds_and_starts_nothing() {
    let ci = planned("a", "[[stage]]\nname = 's'\nshards = 2\ncleanup = 'echo cleanup >>ran'");
    ci.sh("shard-plan run s-2").succeeds().stderr_has("no tests");
    assert_eq!(take_ran(&ci), "");
}

#[test]
fn a_plan_that_cannot_be_read_runs_nothing() {
    let ci = planned("a b", "");
    ci.write("root/builds/soc/7/plans/default.json", &ci.read("root/builds/soc/7/plans/default.json")[..200]);
    for command in ["shard-plan run", "shard-plan work", "shard-plan make", "timing-merge report"] {
        ci.sh(command).fails_with(Exit::BadInput).stderr_has("default.json");
    }
    assert_eq!(take_ran(&ci), "");
}

#[test]
fn a_command_of_the_user_s_gets_its_list_in_a_file_and_gives_its_status() {
    let ci = project("", "").with("SHARDYARD_BUILD", "");
    ci.sh("rm shardyard.toml; seq -f 'a long name of a test %g' 30000 | shard-plan make --tests - --workers 3")
        .succeeds();
    let command = r#"echo "$SHARDYARD_SHARD $SHARDYARD_WORKERS $(wc -l <"$SHARDYARD_TESTS") $0"; exit 3"#;
    let ran = ci.run(&["shard-plan", "run", "--", "sh", "-c", command, "it's $x"]);
    ran.fails_with(Exit::Code(3)).stdout_is("tests-1 3 30000 it's $x\n");
    ci.sh("shard-plan run -- no-such-program").fails_with(Exit::Code(127));
    ci.sh("shard-plan run").fails_with(Exit::Usage).stderr_has("-- COMMAND");
}

#[test]
fn each_keeps_a_group_on_one_worker_in_order_and_a_test_s_name_stays_text() {
    let grouped = ["g3", "g1", "g2"].map(|id| format!("{}\n", json!({ "id": id, "group": "g" }))).concat();
    let config = "[[stage]]\nname = 's'\nworkers = 3\ncommand = 'echo \"$SHARDYARD_WORKER $SHARDYARD_TEST\" >>ran'";
    let ci = planned(&format!("a\n{grouped}$(touch x); `b` -c\nd\n"), config);
    ci.sh("shard-plan run").succeeds();
    let group: Vec<String> = ci.lines("ran").into_iter().filter(|line| line.contains(" g")).collect();
    assert_eq!(group, ["g3", "g1", "g2"].map(|id| format!("{} {id}", &group[0][..1])));
    assert!(ci.read("ran").contains(" $(touch x); `b` -c\n") && !ci.exists("x"));
    assert_eq!(counts(&report(&ci, Exit::Done)), [6, 0, 0, 0, 0]);
}

#[test]
fn each_runs_as_many_tests_at_once_as_it_has_workers() {
    let ci = planned("a b c", "[[stage]]\nname = 's'\nworkers = 2");
    ci.sh("touch hold.a hold.b").succeeds();
    let shard = ci.start_sh("shard-plan run");
    let _ = ["a", "b"].map(|test| held(&ci, test));
    assert_eq!(take_ran(&ci), "a b");
    ci.sh("rm hold.*").succeeds();
    shard.wait().succeeds();
}

#[test]
fn a_retry_takes_the_whole_group_and_a_pass_makes_the_test_flaky() {
    let tests = "{\"id\": \"a\", \"group\": \"g\"}\n{\"id\": \"b\", \"group\": \"g\"}\nc\nd\n";
    let ci = planned(tests, "[[stage]]\nname = 's'\nretries = 2");
    ci.sh("touch once.b fail.d; shard-plan run").fails_with(Exit::No);
    assert_eq!((take_ran(&ci), counts(&report(&ci, Exit::No))), ("a a b b c d d d".to_owned(), [3, 1, 0, 1, 0]));
}

#[test]
fn running_a_shard_again_replaces_its_result() {
    let ci = planned("a b", "");
    ci.sh("shard-plan run; touch fail.a; shard-plan run").fails_with(Exit::No);
    assert_eq!(counts(&report(&ci, Exit::No)), [1, 1, 0, 0, 0]);
    ci.sh("rm fail.a; shard-plan run").succeeds();
    assert_eq!(counts(&report(&ci, Exit::Done)), [2, 0, 0, 0, 0]);
}

#[test]
fn a_second_run_of_a_running_shard_waits_for_it() {
    let ci = planned("a", "");
    ci.write("hold.a", "");
    let first = ci.start_sh("shard-plan run");
    held(&ci, "a");
    let second = ci.start_sh("shard-plan run");
    second.wait_for_stderr("the shard tests-1");
    assert_eq!(take_ran(&ci), "a");
    ci.sh("rm hold.a").succeeds();
    let _ = [first, second].map(|run| run.wait().succeeds());
}

#[test]
fn after_runs_once_the_tests_pass_and_is_part_of_the_shard_and_cleanup_always_runs() {
    let config =
        "[[stage]]\nname = 's'\nafter = 'SHARDYARD_TEST=after one-test'\ncleanup = 'echo cleanup >>ran; false'";
    let ci = planned("t", config);
    for (fails, exit, ran) in
        [("t", Exit::No, "cleanup t"), ("after", Exit::No, "after cleanup t"), ("", Exit::Done, "after cleanup t")]
    {
        ci.sh(&format!("rm -f fail.*; touch fail.{fails}; shard-plan run")).fails_with(exit);
        report(&ci, exit);
        assert_eq!(take_ran(&ci), ran);
    }
}

#[test]
fn a_stage_runs_after_its_needs_and_is_skipped_if_one_failed() {
    let config = "[[stage]]\nname = 'late'\npaths = ['c']\nneeds = ['early']\n\
        [[stage]]\nname = 'early'\npaths = ['b']\nneeds = ['lint']\n\
        [[stage]]\nname = 'lint'\nstep = 'SHARDYARD_TEST=lint one-test'";
    let ci = planned("b c", config);
    ci.sh("touch fail.lint; shard-plan run --all --jobs 3").fails_with(Exit::No);
    ci.sh("shard-plan run late-1").fails_with(Exit::Cancelled).stderr_has("is skipped");
    assert_eq!(statuses(&report(&ci, Exit::No)["shards"]), "late-1 cancelled, early-1 cancelled, lint-1 failed");
    assert_eq!(take_ran(&ci), "lint");
    ci.sh("rm fail.lint; shard-plan run --all --jobs 3").succeeds();
    assert_eq!(ci.lines("ran"), ["lint", "b", "c"]);
}

#[test]
fn a_machine_with_too_little_space_runs_nothing() {
    let ci = planned("a", "min_free = '900000G'");
    ci.sh("shard-plan run").fails_with(Exit::Io).stderr_has("min_free");
    assert_eq!(take_ran(&ci), "");
}

#[test]
fn build_directories_are_laid_over_one_another_but_results_of_another_plan_are_refused() {
    let ci = project("a b c d", "[[stage]]\nname = 's'\nshards = 2").with("SHARDYARD_ROOT", "");
    let machine = |name: &str, text: &str| {
        ci.sh(&format!("mkdir {name}; cp shardyard.toml tests.txt {name}; cd {name}; {text}")).succeeds();
        ci.sh(&format!("mkdir -p shardyard-build; cp -R {name}/shardyard-build/. shardyard-build")).succeeds();
    };
    machine("one", "shard-plan make; shard-plan run s-1");
    machine("two", "tac ../tests.txt | grep -o '[a-d]' >tests.txt; shard-plan make; shard-plan run s-2");
    assert_eq!(counts(&report(&ci, Exit::Done)), [4, 0, 0, 0, 0]);
    assert_eq!(sorted([ci.lines("one/ran"), ci.lines("two/ran")].concat()), sorted(shards(&ci).concat()));
    machine("three", "echo e >tests.txt; shard-plan make; shard-plan run s-1");
    ci.sh("timing-merge report").fails_with(Exit::BadInput).stderr_has("different plan");
}

#[test]
fn a_workspace_that_outlives_its_build_does_not_lend_it_an_old_verdict() {
    let ci = project("a", "").with("SHARDYARD_ROOT", "");
    ci.sh("shard-plan make; shard-plan run; timing-merge report").succeeds();
    let ci = ci.in_build("soc", "8");
    ci.sh("timing-merge report").fails_with(Exit::BadInput).stderr_has("soc #7");
    ci.sh("shard-plan make; timing-merge report").fails_with(Exit::No).stdout_has("never started");
}

#[test]
fn a_need_reaches_through_a_stage_that_is_empty_or_in_another_set() {
    let config = "exclude = ['broken']\n[[stage]]\nname = 'lint'\nstep = 'false'\n\
        [[stage]]\nname = 'empty'\ntags = 'broken'\nneeds = ['lint']\n\
        [[stage]]\nname = 'nightly'\nsets = ['nightly']\nstep = 'true'\nneeds = ['empty']\n\
        [[stage]]\nname = 'last'\nsets = ['pr']\nneeds = ['nightly']";
    let ci = project("{\"id\": \"a\", \"tags\": [\"broken\"]}\nb\n", config);
    ci.sh("shard-plan make --set pr; shard-plan run --all --jobs 2").fails_with(Exit::No);
    assert_eq!(statuses(&report(&ci, Exit::No)["shards"]), "lint-1 failed, empty-1 passed, last-1 cancelled");
}

#[test]
fn a_slow_reader_gets_all_of_the_output() {
    // The test ends while its last lines are still in the pipes.
    let ci = planned("a", "[[stage]]\nname = 's'\ncommand = 'seq 20000; touch printed'");
    ci.sh("shard-plan run | (until [ -e printed ]; do sleep 0.1; done; sleep 4; wc -l)").stdout_is("20000\n");
}

#[test]
fn another_user_of_the_group_reads_and_prunes_what_a_test_has_left() {
    let user = |id: u32| format!("setpriv --reuid {id} --regid {id} --groups 60000");
    let leave =
        r#"umask 077; for d in "$SHARDYARD_LOGS" "$SHARDYARD_RESULTS"; do mkdir -p $d/a/b; echo x >$d/a/b/log; done"#;
    let closed = r#"chmod -R go= "$SHARDYARD_LOGS/a"; ln -s "$PWD/private" "$SHARDYARD_LOGS/link"; exit 1"#;
    for is_killed in [false, true] {
        let ci = super::project("a", "");
        if ci.sh(&format!("{} true", user(60001))).code() != 0 {
            return crate::harness::missing("the right to act as other users");
        }
        let end = if is_killed { "touch left; sleep 600" } else { closed };
        ci.script("bin/one-test", &format!("{leave}; : >private; {end}"));
        ci.sh(r#"cp "$(command -v shard-plan)" "$(command -v prune)" bin; chgrp 60000 . root; chmod 770 . root"#)
            .succeeds();
        let mut shard = ci.start_sh(&format!("{0} shard-plan make; exec {0} shard-plan run", user(60001)));
        if is_killed {
            ci.wait_for("left");
            shard.kill();
        } else {
            shard.wait().fails_with(Exit::No);
        }
        ci.sh(&format!("{} find root -name log -exec cat {{}} +", user(60002))).succeeds().stdout_is("x\nx\n");
        ci.sh("stat -c %a private").stdout_is("600\n");
        // A killed run keeps its build in use for a lease, so there `rm` shows the rights that `prune` needs.
        let remove = if is_killed { "rm -r root/builds" } else { "prune --tree builds --keep 1 --days 1" };
        let newer = format!("SHARDYARD_BUILD=8 {} shard-plan make", user(60001));
        ci.sh(&format!("{newer}; find root -exec touch -h -d @1000 {{}} +; {} {remove}", user(60002))).succeeds();
        ci.sh("find root -name log").stdout_is("");
    }
}
