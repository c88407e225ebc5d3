//! The command runs as it would without us, and nothing of it outlasts the lock.

use std::os::unix::process::ExitStatusExt;

use common::Exit;

use super::{are_gone, hold, queue, sandbox};

#[test]
fn arguments_streams_and_status_are_the_commands_own() {
    let ci = sandbox();
    ci.sh("nfs-lock L printf '%s|' -n '' 'a  b' --help '$HOME'").succeeds().stdout_is("-n||a  b|--help|$HOME|");
    ci.sh(r"nfs-lock L printf %s $(printf '\377') | od -An -tx1").stdout_is(" ff\n");
    ci.sh("echo in | nfs-lock L -c 'cat; echo err >&2; exit 3'")
        .fails_with(Exit::Code(3))
        .stdout_is("in\n")
        .stderr_has("err");
    ci.sh("nfs-lock L -- sh -c 'echo more >&7' 7>&1").stdout_is("more\n");
    ci.sh("nfs-lock L true <&- >&- 2>&-").succeeds();
    assert_eq!(ci.run(&["nfs-lock", "L", "true"]).stderr, "");
}

#[test]
fn the_command_inherits_no_descriptor_and_no_signal_setting_of_ours() {
    let ci = sandbox();
    for look in ["ls /proc/self/fd", "grep -E ^Sig(Blk|Ign) /proc/self/status"] {
        let words: Vec<&str> = look.split(' ').collect();
        ci.run(&[&["nfs-lock", "L"], &words[..]].concat()).stdout_is(&ci.run(&words).succeeds().stdout);
    }
}

#[test]
fn a_command_that_dies_of_a_signal_takes_the_wrapper_with_it() {
    let ci = sandbox();
    for signal in [9, 10, 11, 13, 15] {
        let ran = ci.run(&["nfs-lock", "L", "-c", &format!("ulimit -c 0; kill -{signal} $$")]);
        assert_eq!(ran.status.signal(), Some(signal), "{}", ran.stderr);
    }
}

#[test]
fn a_signal_is_forwarded_and_the_lock_is_kept_while_the_command_clears_up() {
    for signal in ["TERM", "HUP", "INT", "QUIT"] {
        let ci = sandbox();
        let job = format!("trap \"stay clearing; exit 5\" {signal}; ulimit -c 0; stay a & wait");
        let holder = ci.start_sh(&format!("exec nfs-lock --grace 1h L -c '{job}'"));
        ci.wait_for("a.in");
        holder.signal(signal);
        ci.wait_for("clearing.in");
        ci.sh("nfs-lock -n L true").fails_with(Exit::Busy);
        ci.write("clearing.go", "");
        holder.wait().fails_with(Exit::Code(5));
    }
}

#[test]
fn a_signal_that_the_caller_ignores_stays_ignored() {
    let ci = sandbox();
    let holder = ci.start_sh("exec nohup nfs-lock L stay a");
    ci.wait_for("a.in");
    holder.signal_group("HUP");
    super::release(&ci, holder, "a");
}

#[test]
fn a_tree_that_ignores_term_is_killed_after_the_grace() {
    let ci = sandbox();
    let holder = hold(&ci, "--grace 0.2 L stubborn", "a");
    let next = queue(&ci, &format!("L -c '{}'", are_gone(&["a", "a.daemon"])));
    holder.signal("TERM");
    holder.wait().fails_with(Exit::Signal(9));
    next.wait().succeeds();
}

#[test]
fn what_the_command_leaves_running_is_stopped_before_the_next_enters() {
    let ci = sandbox();
    let holder = hold(&ci, "--grace 0.2 L stubborn", "a");
    ci.sh(&are_gone(&["a.daemon"])).fails_with(Exit::No);
    let next = queue(&ci, &format!("L -c '{}'", are_gone(&["a.daemon"])));
    super::release(&ci, holder, "a");
    next.wait().succeeds();
}
