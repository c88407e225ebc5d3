//! No line of shell text, and no part of a pipe, can fail unseen.

use common::Exit;

use super::{failure, project, report};
use crate::harness::Sandbox;

#[test]
fn a_test_that_fails_in_a_pipe_fails_and_so_does_its_reproduce_line() {
    let ci = project("a b", "[[stage]]\nname = 's'\ncommand = 'one-test | tee log'");
    ci.sh("touch fail.a; shard-plan make; shard-plan run").fails_with(Exit::No);
    ci.sh(&failure(&report(&ci, Exit::No), "a", &[])).fails_with(Exit::No);
}

#[test]
fn a_listing_that_dies_halfway_in_a_pipe_gives_no_plan() {
    let ci = project("a", "[[stage]]\nname = 's'\ncollect = 'sh list.sh | sort'");
    ci.write("list.sh", "echo a; exit 3; echo b");
    ci.sh("shard-plan make").fails_with(Exit::BadInput).stderr_has("status 3");
}

#[test]
fn any_line_fails_a_step_or_after_and_none_stops_cleanup() {
    for key in ["step", "after"] {
        let lines = |last: &str| format!("'''\nfalse\ntouch {last}\n'''");
        let ci = project("a", &format!("[[stage]]\nname = 's'\n{key} = {}\ncleanup = {}", lines("x"), lines("clean")));
        ci.sh("shard-plan check; shard-plan make").succeeds().never_says("set -e");
        ci.sh("shard-plan run").fails_with(Exit::No);
        let report = report(&ci, Exit::No);
        ci.sh(report["failures"][0]["reproduce"].as_str().unwrap()).fails_with(Exit::No);
        assert_eq!([ci.exists("x"), ci.exists("clean")], [false, true]);
    }
}

#[test]
fn a_reader_that_ends_early_is_explained() {
    let ci = project("", "[[stage]]\nname = 's'\nstep = 'yes | grep -q y'");
    ci.sh("shard-plan make; shard-plan run").fails_with(Exit::Code(141));
    ci.sh("timing-merge report").fails_with(Exit::No).stdout_has("`grep -q` or `head`");
}

#[test]
fn with_no_bash_a_pipe_is_refused_and_other_text_still_stops_at_a_failure() {
    let ci = Sandbox::new();
    let has_pipefail = ci.sh("/bin/sh -c 'set -o pipefail' && echo yes || :").stdout == "yes\n";
    let without_bash = |step: &str| {
        ci.write("shardyard.toml", format!("[[stage]]\nname = 's'\nstep = '{step}'"));
        ci.sh(r#"PATH=$(dirname "$(command -v shard-plan)"); shard-plan make; shard-plan run"#)
    };
    without_bash("false || true").succeeds();
    without_bash("false; true").fails_with(Exit::No);
    let piped = without_bash("false | true");
    match has_pipefail {
        true => piped.fails_with(Exit::No),
        false => piped.fails_with(Exit::Unavailable).stderr_has("install bash"),
    };
}
