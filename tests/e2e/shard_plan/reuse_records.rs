//! What is recorded of a pass, under which inputs, and what takes it back.

use common::Exit;

use super::{project, take_ran};
use crate::harness::{Sandbox, have};

const TESTS: &str = "{\"id\": \"a\", \"inputs\": [\"a.v\"]}\n{\"id\": \"b\", \"inputs\": [\"rtl\"]}\n{\"id\": \"c\"}\n";

/// A test does what `do.<id>` says.
fn reusing(keys: &str) -> Sandbox {
    let ci = project(TESTS, &format!("[[stage]]\nname = 's'\nreuse = true\naudit = 0\n{keys}"));
    ci.script("bin/one-test", "t=$SHARDYARD_TEST; echo $t >>ran; [ ! -e do.$t ] || . ./do.$t");
    ["a.v", "rtl/b.v", "inc/c.vh", "ran"].iter().for_each(|name| ci.write(name, ""));
    ci.write("number", "0");
    ci
}

/// Shell text for a new build, which does not record.
fn unrecorded(make: &str) -> String {
    let next = "export SHARDYARD_BUILD=$(($(cat number) + 1)); echo $SHARDYARD_BUILD >number";
    format!("{next}\nshard-plan make {make}\nshard-plan run --all || true")
}

/// Runs `first` and then a build, and gives the tests that ran.
#[track_caller]
fn build_with(ci: &Sandbox, first: &str, make: &str) -> String {
    ci.sh(&format!("{first}\n{}\ntiming-merge update", unrecorded(make))).succeeds();
    take_ran(ci)
}

#[track_caller]
fn build(ci: &Sandbox, first: &str) -> String {
    build_with(ci, first, "")
}

#[test]
fn content_counts_and_no_date_and_earlier_contents_are_remembered() {
    let ci = reusing("");
    assert_eq!(build(&ci, "echo 1 >a.v"), "a b c");
    assert_eq!(build(&ci, "touch a.v rtl/b.v"), "c");
    assert_eq!(build(&ci, "touch -r a.v date; echo 2 >a.v; touch -r date a.v"), "a c");
    assert_eq!(build(&ci, "echo 1 >a.v; touch rtl/new.v"), "b c");
    assert_eq!(build(&ci, "rm rtl/new.v; mkdir other; cp -r *.* rtl number other; cd other; ln -s ../ran ran"), "c");
}

#[test]
fn settings_commands_and_variables_count_and_no_value_is_stored() {
    let ci = reusing("input_commands = ['cat version >&2']\ninput_env = ['SIM']\n");
    assert_eq!(build(&ci, "echo 1 >version"), "a b c");
    let changes = [
        "echo s3cret >version",
        "export SIM=",
        "export SIM=s3cret",
        "echo \"test_timeout = '1h'\" >>shardyard.toml",
        "echo \"fail_patterns = ['ERROR']\" >>shardyard.toml",
        "sed -i 's/one-test/env one-test/' shardyard.toml",
    ];
    changes.iter().for_each(|change| assert_eq!(build(&ci, change), "a b c", "{change}"));
    assert_eq!(build(&ci, "echo 'workers = 2' >>shardyard.toml"), "c");
    ci.sh("grep -r s3cret \"$SHARDYARD_ROOT\"").fails_with(Exit::No);
}

#[test]
fn a_pass_counts_for_the_inputs_and_the_command_that_it_really_had() {
    let ci = reusing("");
    ci.sh("shard-plan make; echo 2 >a.v; shard-plan run --all; echo 3 >a.v; timing-merge update").succeeds();
    take_ran(&ci);
    assert_eq!(build(&ci, "echo 2 >a.v"), "c");
    assert_eq!(build(&ci, ": >a.v"), "a c");

    let ci = reusing("");
    ci.sh("shard-plan make; shard-plan run --all -- true; timing-merge update").succeeds();
    assert_eq!(build(&ci, ""), "a b c");
}

#[test]
fn an_input_that_was_touched_during_the_run_leaves_no_record() {
    let ci = reusing("");
    ci.write("do.a", "cp -p a.v kept; echo other >a.v; cp -p kept a.v");
    ci.write(
        "do.c",
        "echo inc/c.vh >$SHARDYARD_DEPS; touch -r inc/c.vh date; echo x >inc/c.vh; touch -r date inc/c.vh",
    );
    let ran = ci.sh(&format!("{}; timing-merge update", unrecorded(""))).succeeds();
    ran.stderr_has("a.v changed during the run").stderr_has("inc/c.vh changed during the run");
    take_ran(&ci);
    ci.write("do.c", "echo inc/c.vh >$SHARDYARD_DEPS; sleep 0.05; mv inc old; mv new inc");
    assert_eq!(build(&ci, "rm do.a; mkdir new; echo y >new/c.vh"), "a c");
    ci.write("do.c", "echo inc/c.vh >$SHARDYARD_DEPS; touch inc/output");
    assert_eq!(build(&ci, ""), "c");
    assert_eq!(build(&ci, ""), "");
}

#[test]
fn a_pass_that_lists_nothing_after_one_that_did_is_not_recorded() {
    let ci = reusing("");
    assert_eq!(build(&ci, "echo 'echo inc/c.vh >$SHARDYARD_DEPS' >do.a"), "a b c");
    assert_eq!(build(&ci, "rm do.a; echo 2 >inc/c.vh"), "a c");
    assert_eq!(build(&ci, ""), "a c");
    assert_eq!(build(&ci, ": >inc/c.vh"), "c");
}

#[test]
fn only_a_first_try_counts_also_for_agents() {
    let ci = reusing("retries = 1");
    ci.write("do.a", "rm do.a; exit 1");
    ci.sh("shard-plan make; shard-plan work; timing-merge update").succeeds();
    assert_eq!(take_ran(&ci), "a a b c");
    assert_eq!(build(&ci, ""), "a c");
}

#[test]
fn a_failure_withdraws_the_pass_on_its_inputs_and_no_other() {
    let ci = reusing("");
    let lists = "echo 'echo inc/c.vh >$SHARDYARD_DEPS' >do.c";
    assert_eq!(build(&ci, lists), "a b c");
    // It fails before it lists.
    assert_eq!(build(&ci, "echo exit 1 | tee do.a >do.c; echo 2 | tee a.v >inc/c.vh"), "a c");
    assert_eq!(build(&ci, "rm inc/c.vh"), "a c");
    assert_eq!(build(&ci, ": >a.v; : >inc/c.vh"), "");

    assert_eq!(build_with(&ci, "", "--no-reuse"), "a b c");
    assert_eq!(build(&ci, &format!("rm do.a; {lists}; SHARDYARD_BUILD=1 timing-merge update")), "a c");
    assert_eq!(build(&ci, "SHARDYARD_BUILD=5 timing-merge update"), "");
}

#[test]
fn a_failure_whose_run_left_no_inputs_withdraws_every_pass() {
    let ci = reusing("");
    build(&ci, "");
    let forget = "find \"$SHARDYARD_ROOT\"/builds/soc/2 -name inputs.json -delete";
    ci.sh(&format!("echo 2 >a.v; echo exit 1 >do.a; {}; {forget}; timing-merge update", unrecorded(""))).succeeds();
    take_ran(&ci);
    assert_eq!(build(&ci, ": >a.v; rm do.a"), "a c");
}

#[test]
fn passes_are_not_reused_where_something_failed_outside_the_tests() {
    let Some(ci) = Sandbox::new().in_build("soc", "1").with_pytest("SHARDYARD_TEST_PYTHON") else { return };
    ci.write("shardyard.toml", "runner = 'pytest'\n[[stage]]\nname = 's'\nreuse = true\naudit = 0\ninputs = ['*.py']");
    ci.write("test_a.py", "def test_a():\n    open('ran', 'a').write('a\\n')\n");
    ci.write(
        "conftest.py",
        "import os\ndef pytest_sessionfinish(session):\n    session.exitstatus = int(os.path.exists('ran'))",
    );
    ci.write("number", "0");
    assert_eq!(build(&ci, ""), "a");
    ci.sh("timing-merge report").fails_with(Exit::No);
    assert_eq!(build(&ci, "rm ran"), "a");
}

#[test]
fn updates_at_once_lose_nothing_and_leave_one_file_in_the_end() {
    let ci = reusing("");
    (1..=6).for_each(|number| drop(ci.sh(&format!("echo {number} >a.v; {}", unrecorded(""))).succeeds()));
    ci.sh("for it in 1 2 3 4 5 6; do SHARDYARD_BUILD=$it timing-merge update --name $it & done; wait").succeeds();
    take_ran(&ci);
    (1..=6).for_each(|number| assert_eq!(build(&ci, &format!("echo {number} >a.v")), "c"));
    assert_eq!(build(&ci, "echo 7 >a.v"), "a c");
    ci.sh("find \"$SHARDYARD_ROOT\"/reuse -type f | wc -l").stdout_is("1\n");
}

#[test]
fn a_damaged_or_newer_record_is_a_miss_and_only_the_damaged_is_replaced() {
    let ci = reusing("");
    build(&ci, "");
    for edit in ["s/tests.*//", "s/soc/cos/", "s/\"version\":1/\"version\":99/"] {
        assert_eq!(build(&ci, &format!("sed -i '{edit}' \"$SHARDYARD_ROOT\"/reuse/*/*")), "a b c", "{edit}");
        assert_eq!(build(&ci, ""), "c");
    }
    ci.sh("cat \"$SHARDYARD_ROOT\"/reuse/*/* | cut -d, -f1 | sort").stdout_is("{\"version\":1\n{\"version\":99\n");
}

#[test]
fn prune_takes_a_record_that_is_not_used() {
    let ci = reusing("");
    build(&ci, "mkdir -p \"$SHARDYARD_ROOT\"/reuse/mine");
    let age = "find \"$SHARDYARD_ROOT\"/reuse -exec touch -d '40 days ago' {} +";
    assert_eq!(build(&ci, &format!("{age}; shard-plan make --dry-run; prune")), "c");
    assert_eq!(build(&ci, &format!("{age}; prune; test -d \"$SHARDYARD_ROOT\"/reuse/mine")), "a b c");
    assert_eq!(build(&ci, "prune --tree reuse --days 0"), "a b c");
}

#[test]
fn make_refuses_inputs_that_are_not_there_and_warns_of_ignored_ones() {
    let refused = |keys: &str| reusing(keys).sh("shard-plan make").fails_with(Exit::BadInput);
    refused("inputs = ['rlt/**']").stderr_has("stage s: the input \"rlt/**\" matches no file");
    refused("input_commands = ['echo no licence >&2; exit 3']").stderr_has("status 3").stderr_has("no licence");
    let ci = reusing("");
    ci.sh("rm a.v; shard-plan make").fails_with(Exit::BadInput).stderr_has("stage s: a: the input \"a.v\"");
    if have("git") {
        ci.sh("touch a.v; git init -q; shard-plan make --dry-run").succeeds().never_says("git ignores");
        let ran = ci.sh("echo rtl/ >.gitignore; shard-plan make --dry-run").succeeds();
        ran.stderr_has("git ignores 1 declared input").stderr_has("rtl/b.v");
    }
}
