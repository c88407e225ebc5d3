//! Holders that die, hang or lose their lease. A stopped wrapper stands in for a machine that is cut off.

use std::fs;

use common::Exit;

use super::{are_gone, await_renewals, hold, pid_of, queue, release, sandbox, status, the_lease};
use crate::harness::{Sandbox, have, is_alive, send_signal};

/// Short enough to wait out, and long enough for a loaded machine to renew.
const SHORT: &str = "--lease 6s";

/// The parent of the command `name`.
fn guardian_of(ci: &Sandbox, name: &str) -> i64 {
    let status = fs::read_to_string(format!("/proc/{}/status", pid_of(ci, name))).unwrap();
    status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap().trim().parse().unwrap()
}

/// Leaves what a holder with a 2 s lease leaves on another machine when that crashes.
fn holder_dies_elsewhere(ci: &Sandbox) {
    ci.sh(r#"nfs-lock L cp -r L.lease copy; rm -r L.lease; mv copy L.lease
        sed -i 's/"host":"[^"]*"/"host":"elsewhere"/' L.lease/state.*"#)
        .succeeds();
    ci.sh(&format!("cd {}; mv beat.* beat.0.2000", the_lease(ci))).succeeds();
}

#[test]
fn a_holder_that_cannot_renew_is_stopped_before_the_next_enters() {
    let ci = sandbox();
    let holder = hold(&ci, &format!("{SHORT} L stubborn"), "a");
    let next = queue(&ci, &format!("L -c '{}'", are_gone(&["a", "a.daemon"])));
    holder.signal("STOP");
    next.wait().succeeds();
    holder.signal("CONT");
    holder.wait().fails_with(Exit::LeaseLost).stderr_has("the command was stopped");
}

#[test]
fn a_holder_whose_lease_is_removed_stops_and_fails_even_if_its_command_exits_0() {
    let ci = sandbox();
    let holder = hold(&ci, "--lease 10s L sh -c 'trap \"exit 0\" TERM; stay $0 & wait'", "a");
    ci.sh("until rm -rf L.lease; do :; done").succeeds();
    holder.wait().fails_with(Exit::LeaseLost).stderr_has("lost the lock");
    ci.sh("nfs-lock -n L true").succeeds();
}

#[test]
fn a_live_holder_outlasts_its_own_lease_and_a_waiters_shorter_one() {
    let ci = sandbox();
    let holder = hold(&ci, &format!("{SHORT} L stay"), "a");
    let lease = the_lease(&ci);
    let waiter = queue(&ci, "--lease 0.1 L touch entered");
    await_renewals(&ci, &lease, 12);
    assert!(!ci.exists("entered"));
    waiter.signal("TERM");
    release(&ci, holder, "a");
}

#[test]
fn a_waiter_times_silence_itself_whatever_the_stamps_say() {
    let ci = sandbox();
    let holder = hold(&ci, "L stay", "a");
    ci.sh("find L.lease -exec touch -d '2 days ago' {} +").succeeds();
    let waiter = queue(&ci, "L test -e a.go");
    release(&ci, holder, "a");
    waiter.wait().succeeds();
}

#[test]
fn many_waiters_that_find_a_holder_dead_elsewhere_take_over_one_at_a_time() {
    let ci = sandbox();
    holder_dies_elsewhere(&ci);
    let text = "nfs-lock L -c 'mkdir inside && sleep 0.05 && rmdir inside'";
    for waiter in (0..8).map(|_| ci.start_sh(text)).collect::<Vec<_>>() {
        waiter.wait().succeeds();
    }
}

#[test]
fn a_caller_that_cannot_wait_replaces_only_a_holder_that_is_long_silent() {
    let ci = sandbox();
    holder_dies_elsewhere(&ci);
    let lease = the_lease(&ci);
    ci.sh(&format!("mv {lease}/beat.* {lease}/beat.0.3600000; touch -d '90 minutes ago' {lease}")).succeeds();
    ci.sh("nfs-lock -n L true").fails_with(Exit::Busy).stderr_has("on elsewhere");
    assert_eq!(status(&ci)["holders"][0]["stale"], true);
    ci.sh(&format!("touch -d '3 hours ago' {lease}; nfs-lock -n L true")).succeeds();
}

#[test]
fn killing_the_guardian_stops_the_tree_and_exits_81() {
    let ci = sandbox();
    let holder = hold(&ci, "L stubborn", "a");
    let next = queue(&ci, &format!("L -c '{}'", are_gone(&["a", "a.daemon"])));
    send_signal("KILL", guardian_of(&ci, "a"));
    holder.wait().fails_with(Exit::LeaseLost).stderr_has("guardian");
    next.wait().succeeds();
}

#[test]
fn the_next_waiter_stops_what_survives_the_wrapper_and_its_guardian() {
    let ci = sandbox();
    let (mut holder, _bystander) = (hold(&ci, "L stubborn", "a"), hold(&ci, "M stay", "b"));
    let guardian = guardian_of(&ci, "a");
    holder.signal("STOP");
    send_signal("KILL", guardian);
    holder.kill();
    assert!(is_alive(pid_of(&ci, "a.daemon")));
    ci.sh(&format!("nfs-lock L -c '{}'", are_gone(&["a", "a.daemon"]))).succeeds();
    assert!(is_alive(pid_of(&ci, "b")));
}

#[test]
fn killing_an_outer_wrapper_frees_the_inner_lock_too() {
    let ci = sandbox();
    hold(&ci, "L nfs-lock M stubborn", "a").kill();
    let gone = are_gone(&["a", "a.daemon"]);
    ci.sh(&format!("nfs-lock L -c '{gone}'; nfs-lock M true")).succeeds();
}

/// Runs a lock with `error` injected into each thread's `nth` use of `call` in the lock's directory.
fn with_fault(call: &str, error: &str, nth: &str) -> String {
    let inject = format!("-e trace={call} -e inject={call}:error={error}:when={nth}");
    format!("strace -fqqq -o trace -P \"$PWD/L.lease\" {inject} nfs-lock L echo ran")
}

#[test]
fn a_stale_handle_is_looked_at_again_and_any_other_error_ends_the_wait() {
    if !have("strace") {
        return;
    }
    let ci = sandbox();
    ci.sh("nfs-lock L true").succeeds();
    for (call, uses) in [("openat", 6), ("mkdirat", 1), ("mknodat", 1), ("/^renameat", 1), ("unlinkat", 2)] {
        for nth in 1..=uses {
            ci.sh(&with_fault(call, "ESTALE", &nth.to_string())).succeeds().stdout_is("ran\n");
            assert!(ci.read("trace").contains("INJECTED"), "{call} {nth}");
        }
    }
    for call in ["openat", "mkdirat", "/^renameat"] {
        ci.sh(&with_fault(call, "EIO", "1+")).fails_with(Exit::Io).stdout_is("").stderr_has("Input/output error");
    }
    ci.sh("nfs-lock -n L true").succeeds();
}

#[test]
fn storage_that_is_slow_gives_a_free_lock_and_storage_that_hangs_does_not() {
    if !have("strace") {
        return;
    }
    let ci = sandbox();
    let delayed = |lock: &str, delay: &str| {
        let inject = format!("-e 'inject=mkdirat,/^renameat:delay_enter={delay}'");
        ci.start_sh(&format!("strace -fqqq -o /dev/null {inject} nfs-lock -n {lock} echo ran"))
    };
    let (slow, told_to_try_later, hung) = (delayed("L", "3s"), delayed("M", "6s:when=1"), delayed("N", "20s"));
    slow.wait().succeeds().stdout_is("ran\n");
    told_to_try_later.wait().succeeds().stdout_is("ran\n");
    hung.wait().fails_with(Exit::Busy).stdout_is("").stderr_has("the storage does not answer");
}
