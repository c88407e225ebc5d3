//! What is recorded of a pass, under which inputs, and what takes it back.

use common::Exit;

use super::{project, take_ran};
use crate::harness::Sandbox;

/// The tests `a`, `b` and `c`. Each does what `do.<id>` says; at first `a` reads `a.v`, and `b` all of `rtl`.
pub fn reusing(keys: &str) -> Sandbox {
    let ci = project("a b c", &format!("[[stage]]\nname = 's'\nreuse = true\naudit = 0\n{keys}\n"));
    ci.script("bin/one-test", "set -e; t=$SHARDYARD_TEST; echo $t >>ran; [ ! -e do.$t ] || . ./do.$t");
    ["a.v", "rtl/b.v", "inc/c.vh", "ran"].iter().for_each(|name| ci.write(name, ""));
    [("do.a", "cat a.v"), ("do.b", "cat rtl/*"), ("home/number", "0")]
        .iter()
        .for_each(|(name, text)| ci.write(name, text));
    ci
}

/// Shell text for a new build, which does not record.
pub fn unrecorded(make: &str) -> String {
    let next = "export SHARDYARD_BUILD=$(($(cat ~/number) + 1)); echo $SHARDYARD_BUILD >~/number";
    format!("{next}\nshard-plan make {make}\nshard-plan run --all || true")
}

/// Runs `first` and then a build, and gives the tests that ran.
#[track_caller]
fn build_with(ci: &Sandbox, first: &str, make: &str) -> String {
    ci.sh(&format!("{first}\n{}\ntiming-merge update", unrecorded(make))).succeeds();
    take_ran(ci)
}

#[track_caller]
pub fn build(ci: &Sandbox, first: &str) -> String {
    build_with(ci, first, "")
}

#[test]
fn content_counts_and_no_date_and_earlier_contents_are_remembered() {
    let ci = reusing("");
    assert_eq!(build(&ci, "echo 1 >a.v"), "a b c");
    assert_eq!(build(&ci, "touch a.v rtl/b.v README"), "");
    assert_eq!(build(&ci, "touch -r a.v date; echo 2 >a.v; touch -r date a.v"), "a");
    assert_eq!(build(&ci, "echo 1 >a.v; touch rtl/new.v"), "b");
    assert_eq!(build(&ci, "rm rtl/new.v; chmod +x a.v"), "a");
}

#[test]
fn settings_commands_and_variables_count_and_no_value_is_stored() {
    let ci = reusing("input_commands = ['cat version >&2']\ninput_env = ['GITHUB_REF']\n");
    assert_eq!(build(&ci, "echo 1 >version"), "a b c");
    let changes = [
        "echo s3cret >version",
        "export SIM=",
        "export SIM=s3cret",
        "export GITHUB_REF=s3cret",
        "echo \"test_timeout = '1h'\" >>shardyard.toml",
        "echo \"fail_patterns = ['ERROR']\" >>shardyard.toml",
        "sed -i 's/one-test/env one-test/' shardyard.toml",
    ];
    changes.iter().for_each(|change| assert_eq!(build(&ci, change), "a b c", "{change}"));
    assert_eq!(build(&ci, "echo 'workers = 2' >>shardyard.toml"), "");
    ci.sh("grep -r s3cret \"$SHARDYARD_ROOT\" home").fails_with(Exit::No);
}

#[test]
fn what_is_declared_or_listed_adds_to_what_is_read() {
    let ci = reusing("inputs = ['inc']");
    ci.write("tests.txt", "a\nb\n{\"id\": \"c\", \"inputs\": [\"*.hex\"]}\n");
    ci.write("do.b", r"printf 'model.o: model.c \\\n a\\ b.h\n' >$SHARDYARD_DEPS");
    assert_eq!(build(&ci, "touch 1.hex model.c 'a b.h'"), "a b c");
    assert_eq!(build(&ci, "touch 2.hex"), "c");
    assert_eq!(build(&ci, "echo >'a b.h'"), "b");
    assert_eq!(build(&ci, "touch inc/new.vh"), "a b c");
    for wrong in ["../elsewhere.v", r"model.o: model.c \"] {
        ci.write("do.b", format!("printf '%s\\n' '{wrong}' >$SHARDYARD_DEPS"));
        assert_eq!([build(&ci, ""), build(&ci, "")], ["b", "b"]);
        ci.sh("SHARDYARD_BUILD=$(cat ~/number) shard-plan why b").succeeds().stdout_has("a wrong $SHARDYARD_DEPS");
    }
    assert_eq!(build(&ci, "sed -i /^reuse/d shardyard.toml"), "a b c");
}

#[test]
fn a_pass_counts_for_the_inputs_and_the_command_that_it_really_had() {
    let ci = reusing("");
    ci.sh("shard-plan make; echo 2 >a.v; shard-plan run --all; echo 3 >a.v; timing-merge update").succeeds();
    take_ran(&ci);
    assert_eq!(build(&ci, "echo 2 >a.v"), "");
    assert_eq!(build(&ci, ": >a.v"), "a");

    let ci = reusing("");
    ci.sh("shard-plan make; shard-plan run --all -- true; timing-merge update").succeeds();
    assert_eq!(build(&ci, ""), "a b c");
}

#[test]
fn an_input_that_another_changes_during_the_run_leaves_no_record() {
    let edits = [
        "cp -p inc/c.vh kept; echo other >inc/c.vh; cp -p kept inc/c.vh",
        "mv inc old; mkdir inc; touch inc/c.vh",
        "touch inc/absent.vh",
    ];
    for edit in edits {
        let ci = reusing("");
        let signals = "home/.Xilinx";
        ci.write(&format!("{signals}/wait"), "");
        ci.write("do.c", format!("cat inc/c.vh; [ ! -e inc/absent.vh ]; touch {signals}/read; while [ -e {signals}/wait ]; do sleep 0.02; done"));
        let running = ci.start_sh(&format!("{}; timing-merge update", unrecorded("")));
        ci.wait_for(&format!("{signals}/read"));
        ci.sh(&format!("{edit}; rm {signals}/wait")).succeeds();
        running.wait().succeeds().stderr_has(".vh changed during the run");
        take_ran(&ci);
        assert_eq!([build(&ci, "rm -f inc/absent.vh"), build(&ci, "")], ["c", ""], "{edit}");
    }
}

#[test]
fn only_a_first_try_counts_also_for_agents() {
    let ci = reusing("retries = 1");
    ci.write("do.a", "mkdir -p ~/.Xilinx; ! mkdir ~/.Xilinx/tried || exit 1");
    ci.sh("shard-plan make; shard-plan work; timing-merge update").succeeds();
    assert_eq!(take_ran(&ci), "a a b c");
    assert_eq!(build(&ci, ""), "a");
}

/// `a` fails while `~/.Xilinx/broken` exists, which no watcher counts. No build has a branch, or is of a commit.
fn with_unseen_fault() -> Sandbox {
    let ci = reusing("");
    ci.write("do.a", "cat a.v; [ ! -e ~/.Xilinx/broken ]");
    assert_eq!(build(&ci, "mkdir ~/.Xilinx"), "a b c");
    ci
}

/// As [`build`], but no earlier outcome keeps a test from being reused.
#[track_caller]
fn build_by_records_alone(ci: &Sandbox, first: &str) -> String {
    build(ci, &format!("{first}\nrm -rf \"$SHARDYARD_ROOT\"/timings"))
}

#[test]
fn a_failure_withdraws_the_pass_on_its_inputs_and_no_other() {
    let ci = with_unseen_fault();
    assert_eq!(build(&ci, "touch ~/.Xilinx/broken; echo 2 >a.v"), "a");
    assert_eq!(build_by_records_alone(&ci, ": >a.v"), "");

    assert_eq!(build_with(&ci, "", "--no-reuse"), "a b c");
    assert_eq!(build_by_records_alone(&ci, "rm ~/.Xilinx/broken; SHARDYARD_BUILD=1 timing-merge update"), "a");
    assert_eq!(build_by_records_alone(&ci, "SHARDYARD_BUILD=4 timing-merge update"), "");
}

#[test]
fn a_failure_counts_without_an_update_and_a_pass_does_not_lose_by_that() {
    let ci = with_unseen_fault();
    ci.sh(&format!("touch ~/.Xilinx/broken; {}", unrecorded("--no-reuse"))).succeeds();
    take_ran(&ci);
    assert_eq!(build(&ci, ""), "a");
}

#[test]
fn a_run_that_is_killed_leaves_the_passes_that_it_was_to_test_in_doubt() {
    let ci = with_unseen_fault();
    ci.write("home/.Xilinx/hold", "");
    ci.write("do.c", "touch ~/.Xilinx/began; while [ -e ~/.Xilinx/hold ]; do sleep 0.02; done");
    assert_eq!(build(&ci, "rm ~/.Xilinx/hold"), "c");
    let mut run =
        ci.start_sh("cd ~/.Xilinx; rm began; touch hold; cd ../..; shard-plan make --no-reuse; exec shard-plan run");
    crate::harness::wait_until("c has begun", || ci.exists("home/.Xilinx/hold") && ci.exists("home/.Xilinx/began"));
    run.kill();
    take_ran(&ci);
    assert_eq!(build(&ci, "rm ~/.Xilinx/hold"), "a b c");
}

#[test]
fn a_failure_on_a_full_root_leaves_nothing_to_reuse() {
    let ci = with_unseen_fault();
    let text = format!(
        r#"export SHARDYARD_BUILD_DIR=$PWD/built; cp -a root kept; mount -t tmpfs -o size=1m none root; cp -a kept/. root
        touch ~/.Xilinx/broken; shard-plan make --no-reuse; cat /dev/zero >root/full || true
        shard-plan run || true; timing-merge update || true
        rm -r root/full built; : >ran; {}; cat ran"#,
        unrecorded("")
    );
    if let Some(ran) = ci.on_own_machine(&[], &text) {
        ran.succeeds().stderr_has("passes are forgotten").stdout_has("a\nb\nc\n");
    }
}

#[test]
fn a_failure_of_a_shard_with_no_root_counts_even_if_its_files_are_lost_or_damaged() {
    for (damage, again) in [("-name inputs.json -delete", "a"), ("-name run.json -exec truncate -s 9 {} +", "a b c")] {
        let ci = with_unseen_fault();
        let run = "shard-plan make --no-reuse; env -u SHARDYARD_ROOT shard-plan run || true";
        let update = format!("find built {damage}; timing-merge update || true");
        ci.sh(&format!("touch ~/.Xilinx/broken; export SHARDYARD_BUILD_DIR=$PWD/built; {run}; {update}")).succeeds();
        take_ran(&ci);
        assert_eq!(build_by_records_alone(&ci, ""), again, "{damage}");
    }
}

#[test]
fn passes_are_not_reused_where_something_failed_outside_the_tests() {
    let Some(ci) = Sandbox::new().in_build("soc", "1").with_pytest("SHARDYARD_TEST_PYTHON") else { return };
    ci.write("shardyard.toml", "runner = 'pytest'\n[[stage]]\nname = 's'\nreuse = true\naudit = 0");
    ci.write("test_a.py", "def test_a():\n    open('ran', 'a').write('a\\n')\n");
    ci.write(
        "conftest.py",
        "import os\ndef pytest_sessionfinish(session):\n    session.exitstatus = int(os.path.exists('ran'))",
    );
    ci.write("home/number", "0");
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
    (1..=6).for_each(|number| assert_eq!(build(&ci, &format!("echo {number} >a.v")), ""));
    assert_eq!(build(&ci, "echo 7 >a.v"), "a");
    ci.sh("find \"$SHARDYARD_ROOT\"/reuse -type f | wc -l").stdout_is("1\n");
}

#[test]
fn a_damaged_or_newer_record_is_a_miss_and_only_the_damaged_is_replaced() {
    let ci = reusing("");
    build(&ci, "");
    for edit in ["s/tasks.*//", "s/soc/cos/", "s/\"version\":2/\"version\":99/"] {
        assert_eq!(build(&ci, &format!("sed -i '{edit}' \"$SHARDYARD_ROOT\"/reuse/*/*")), "a b c", "{edit}");
        assert_eq!(build(&ci, ""), "");
    }
    ci.sh("cat \"$SHARDYARD_ROOT\"/reuse/*/* | cut -d, -f1 | sort").stdout_is("{\"version\":2\n{\"version\":99\n");
}

#[test]
fn prune_takes_a_record_that_is_not_used() {
    let ci = reusing("");
    build(&ci, "mkdir -p \"$SHARDYARD_ROOT\"/reuse/mine");
    let age = "find \"$SHARDYARD_ROOT\"/reuse -exec touch -d '40 days ago' {} +";
    assert_eq!([build(&ci, age), build(&ci, "prune")], ["", ""]);
    assert_eq!(build(&ci, &format!("{age}; prune; test -d \"$SHARDYARD_ROOT\"/reuse/mine")), "a b c");
    assert_eq!(build(&ci, "prune --tree reuse --days 0"), "a b c");
}

#[test]
fn make_refuses_inputs_that_are_not_there_but_needs_no_tool() {
    let refused = |keys: &str| reusing(keys).sh("shard-plan make").fails_with(Exit::BadInput);
    refused("inputs = ['rlt/**']").stderr_has("stage s: the input \"rlt/**\" matches no file");
    refused("ignore = ['DISPLAY']").stderr_has("shardyard.toml:8: ignore: ").stderr_has("env = ");
    refused("ignore = { path = ['a'] }").stderr_has("shardyard.toml:8: ").stderr_has("paths");
    let ci = reusing("input_commands = ['echo no licence >&2; exit 3']\ninputs = ['/opt/no/such/tool']");
    ci.sh("shard-plan make; shard-plan run").succeeds().stderr_has("status 3").stderr_has("no licence");
    assert_eq!(take_ran(&ci), "a b c");
}

#[test]
fn an_endless_input_command_is_given_up_in_little_memory() {
    let ci = reusing("input_commands = ['yes 0123456789012345678901234567890123456789 >&2']");
    ci.sh("shard-plan make; ulimit -d 300000; shard-plan run").succeeds().stderr_has("the limit of 1G");
}
