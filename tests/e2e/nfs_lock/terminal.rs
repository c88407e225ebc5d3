//! Under an interactive shell on a real pseudo-terminal.

use std::fs;

use super::{hold, pid_of, sandbox};
use crate::harness::terminal::{CTRL_C, CTRL_Z, Terminal};
use crate::harness::wait_until;

#[test]
fn the_command_reads_the_terminal_also_after_ctrl_z_and_fg() {
    let ci = sandbox();
    let Some(terminal) = Terminal::open(&ci) else { return };
    ci.script("bin/ask", "read -r one; echo $$ >a.in; echo $one >one; read -r two </dev/tty; echo $two >two; exit 4");
    terminal.press("nfs-lock L ask\nfirst\n");
    wait_until("the first line is read", || ci.lines("one") == ["first"]);
    terminal.press(CTRL_Z);
    terminal.await_prompt(2);
    let stat = format!("/proc/{}/stat", pid_of(&ci, "a"));
    wait_until("the command is suspended", || fs::read_to_string(&stat).unwrap().contains(") T "));
    assert_eq!(ci.sh("nfs-lock -n L true").code(), 75);
    terminal.press("fg\nsecond\n");
    assert_eq!((terminal.status_at(3), ci.read("two")), ("4".into(), "second\n".into()));
}

#[test]
fn ctrl_c_ends_the_command_and_a_loop_around_it() {
    let ci = sandbox();
    let Some(terminal) = Terminal::open(&ci) else { return };
    terminal.press("bash -c 'for name in a b; do nfs-lock L stay $name; done'\n");
    ci.wait_for("a.in");
    terminal.press(CTRL_C);
    assert_eq!(terminal.status_at(2), "130");
    assert!(!ci.exists("b.in"));
    ci.sh("nfs-lock -n L true").succeeds();
}

#[test]
fn a_command_that_handles_ctrl_c_gets_it_once_and_goes_on() {
    let ci = sandbox();
    let Some(terminal) = Terminal::open(&ci) else { return };
    ci.script("bin/repl", "trap 'echo INT >>signals' INT; : >a.in; until read -r line; do :; done; sleep 0.3");
    terminal.press("nfs-lock --grace 0 L repl\n");
    ci.wait_for("a.in");
    // Until the wrapper has seen its command start, it takes a Ctrl-C to have missed the command, and stops that.
    let stat = format!("/proc/{}/stat", super::status(&ci)["holders"][0]["pid"]);
    wait_until("the wrapper sleeps", || fs::read_to_string(&stat).unwrap().contains(") S "));
    // The shell may run a trap only once its `read` has ended.
    terminal.press(&format!("{CTRL_C}quit\n"));
    assert_eq!((terminal.status_at(2), ci.read("signals")), ("0".into(), "INT\n".into()));
}

#[test]
fn ctrl_c_ends_a_wait() {
    let ci = sandbox();
    let Some(terminal) = Terminal::open(&ci) else { return };
    let _holder = hold(&ci, "L stay", "a");
    terminal.press("nfs-lock L true\n");
    wait_until("it waits", || terminal.screen().contains("waiting for"));
    terminal.press(CTRL_C);
    assert_eq!(terminal.status_at(2), "130");
    assert_eq!(super::status(&ci)["waiters"], serde_json::json!([]));
}

#[test]
fn closing_the_terminal_frees_the_lock() {
    let ci = sandbox();
    let Some(mut terminal) = Terminal::open(&ci) else { return };
    terminal.press("nfs-lock --grace 0.2 L stubborn a\n");
    ci.wait_for("a.in");
    terminal.program.kill();
    ci.sh(&format!("nfs-lock L -c '{}'", super::are_gone(&["a", "a.daemon"]))).succeeds();
}
