//! Names that take turns, and names that go out of service.

use common::Exit;
use serde_json::json;

use super::{hold, queue, release, sandbox, status};
use crate::harness::project;

const SAY: &str = "L -c 'echo $SHARDYARD_SLOT'";

#[test]
fn rotate_gives_the_free_name_that_has_rested_longest() {
    let ci = sandbox();
    ci.sh(&format!("for _ in 1 2 3 4; do nfs-lock --pick a,b,c --rotate {SAY}; done")).stdout_is("a\nb\nc\na\n");
    // b is taken before c, but given back after it.
    let holder = hold(&ci, "--pick b L stay", "x");
    ci.sh(&format!("for _ in 1 2; do nfs-lock --pick a,b,c --rotate {SAY}; done")).stdout_is("c\na\n");
    release(&ci, holder, "x");
    ci.sh(&format!("for _ in 1 2 3; do nfs-lock --pick a,b,c --rotate {SAY}; done")).stdout_is("c\na\nb\n");
}

#[test]
fn a_disabled_name_is_shown_and_not_given_until_it_is_enabled() {
    let ci = sandbox();
    ci.sh("nfs-lock --disable ../a --reason 'fan broke' L").succeeds();
    ci.sh(&format!("nfs-lock --pick ../a,b {SAY}")).succeeds().stdout_is("b\n");
    ci.sh("nfs-lock --status L").stdout_has("../a is out of service for ").stdout_has(": fan broke");
    let shown = &status(&ci)["disabled"][0];
    assert_eq!((&shown["name"], &shown["reason"]), (&json!("../a"), &json!("fan broke")));
    for wait in ["", "-n -E 0", "-w 1h"] {
        ci.sh(&format!("nfs-lock {wait} --pick ../a L true")).fails_with(Exit::Unavailable).stderr_has("fan broke");
    }
    ci.sh(&format!("nfs-lock L true; nfs-lock --enable ../a L; nfs-lock --pick ../a,b {SAY}")).stdout_is("../a\n");
    ci.sh("nfs-lock --enable a L").succeeds().stderr_has("was not out of service");
}

#[test]
fn a_board_that_fails_is_not_given_to_those_who_already_wait() {
    let ci = sandbox();
    ci.script("bin/fails", r#"stay "$1"; exit 42"#);
    let (bad, good) = (hold(&ci, "--pick a --disable-on 42 L fails", "bad"), hold(&ci, "--pick b L stay", "good"));
    let (only_a, either) = (queue(&ci, "--pick a L true"), queue(&ci, &format!("--pick a,b {SAY}")));
    ci.write("bad.go", "");
    bad.wait().fails_with(Exit::Code(42)).stderr_has("a is out of service");
    only_a.wait().fails_with(Exit::Unavailable).stderr_has("a (the command exited 42)");
    release(&ci, good, "good");
    either.wait().succeeds().stdout_is("b\n");
}

#[test]
fn a_waiter_takes_a_name_that_comes_back() {
    let ci = sandbox();
    let holder = hold(&ci, "--pick a,b L stay", "x");
    ci.sh("nfs-lock --disable a,b L; nfs-lock --enable a L").succeeds().stderr_has("a is still held by");
    let waiter = queue(&ci, &format!("--pick a,b {SAY}"));
    ci.sh("nfs-lock --enable b L").succeeds();
    waiter.wait().succeeds().stdout_is("b\n");
    release(&ci, holder, "x");
}

#[test]
fn another_status_or_an_abort_leaves_the_name_in_service() {
    let ci = sandbox();
    ci.sh("nfs-lock --pick a --disable-on 42 L -c 'exit 1'").fails_with(Exit::Code(1));
    let holder = hold(&ci, "--pick a --disable-on 143 L stay", "x");
    holder.signal("TERM");
    holder.wait().fails_with(Exit::Code(143));
    assert_eq!(status(&ci)["disabled"], json!(null));
}

#[test]
fn stored_records_open_and_a_damaged_one_keeps_its_name_out() {
    let ci = sandbox();
    ci.sh(&format!("cp -R {}/tests/e2e/stored/boards/L.lease .", project().display())).succeeds();
    assert_eq!(status(&ci)["disabled"][0]["reason"], "fan broke");
    ci.sh(&format!("nfs-lock --pick a,b,c --rotate {SAY}")).stdout_is("c\n");
    ci.write("L.lease/disabled/a", "{");
    ci.sh("nfs-lock --pick a L true").fails_with(Exit::Unavailable).stderr_has("damaged");
}

#[test]
fn options_that_do_not_go_together_are_refused() {
    let ci = sandbox();
    for line in [
        "--rotate L true",
        "--disable-on 3 L true",
        "--pick a --disable-on 0 L true",
        "--disable a L true",
        "--disable a --enable b L",
        "--disable '' L",
        "--reason x L true",
    ] {
        ci.sh(&format!("nfs-lock {line}")).fails_with(Exit::Usage);
    }
    ci.sh("nfs-lock --disable a unmounted/L").fails_with(Exit::NotFound);
}
