//! What /proc does not show is not gone: hidden processes, outer namespaces, other users and clones.

use super::sandbox;

const HIDE: &str = "mount -o remount,hidepid=2 /proc";

/// `leave` starts a daemon that is not dumpable and ignores TERM. It writes that pid to `daemon` and its guardian's to
/// `guardian`, and runs its arguments. `try COMMAND...` prints a status.
#[track_caller]
fn prints(text: &str, expected: &str) {
    let ci = sandbox();
    let start = "trap '' TERM; setsid closed/sleep 1000 & until [ $(ls -l /proc/$!/environ 2>&1 | grep -c 61001) = 0 ]; do :; done";
    ci.script("bin/leave", &format!(r#"{start}; echo $! >daemon; echo $PPID >guardian; exec "$@""#));
    ci.script("bin/try", r#""$@"; echo $?"#);
    ci.script("bin/alone", r#"if kill -0 "$(cat daemon)" 2>/dev/null; then echo beside; else echo alone; fi"#);
    if let Some(ran) = ci.on_own_machine(&["nfs-lock"], text) {
        ran.succeeds().stdout_is(expected);
    }
}

/// Ends a holder in each way, and lets the next one say whether the daemon was stopped first.
const EVERY_END: &str = r#"
    $a nfs-lock --grace 0.1 L leave true; $a nfs-lock L alone
    for victim in '$!' '$(cat guardian)'; do
        rm guardian; $a nfs-lock L leave sleep 1000 &
        until [ -s guardian ]; do sleep 0.01; done
        eval kill -KILL $victim; $a nfs-lock L alone
    done"#;

#[test]
fn a_daemon_that_proc_hides_is_stopped() {
    prints(&format!("{HIDE}; {EVERY_END}"), &"alone\n".repeat(3));
}

#[test]
fn a_tree_is_stopped_when_proc_is_of_an_outer_namespace() {
    for mount in [":", HIDE] {
        let text = format!("{mount}; export a; unshare --pid --fork sh -ec \"$(cat <<'END'\n{EVERY_END}\nEND\n)\"");
        // `leave` cannot look its daemon up in that /proc.
        prints(&format!("sed -i 's/until.*done/sleep 0.1/' bin/leave; {text}"), &"alone\n".repeat(3));
    }
}

#[test]
fn a_tree_is_stopped_without_proc() {
    prints(&format!("mount -t tmpfs none /proc; {EVERY_END}"), &"alone\n".repeat(3));
}

#[test]
fn who_cannot_see_what_survives_a_holder_waits_for_its_lease() {
    for (mount, waiter) in [(":", "$b"), (":", "$a"), (HIDE, "$b"), (HIDE, "$a"), (&HIDE.replace('2', "1"), "$a")] {
        let text = format!(
            "{mount}; $a nfs-lock L leave sleep 1000 & await guardian; kill_both $! $(cat guardian)
            {waiter} try nfs-lock -w 0.2 L true; {waiter} nfs-lock --status L | grep -c holding
            mv L.lease/*/beat.* $(dirname L.lease/*/beat.*)/beat.0.300; {waiter} try nfs-lock L true; lives daemon"
        );
        prints(&text, "75\n1\n0\n");
    }
}

#[test]
fn another_user_waits_while_a_killed_holders_children_live_and_no_longer() {
    let text = "$a nfs-lock L -c 'sleep 1000 & echo $! >daemon; echo $PPID >guardian; wait' &
        await guardian; kill_both $! $(cat guardian)
        $b try nfs-lock -n L true; kill $(cat daemon); $b nfs-lock L alone";
    prints(text, "75\nalone\n");
}

#[test]
fn processes_that_cannot_be_a_killed_holders_do_not_delay_the_next() {
    let text = "$a closed/sleep 1000 & sleep 0.1
        $a nfs-lock L -c 'sleep 1000 & echo $! >daemon; echo $PPID >guardian; wait' & holder=$!; await guardian; sleep 0.1
        $b closed/sleep 1000 & $a sh -c 'closed/sleep 1000 & echo $! >neighbour; wait' & $a env -i sleep 1000 &
        await neighbour; kill_both $holder $(cat guardian)
        $a nfs-lock L -c '! grep -qs \") [^ZX]\" /proc/$(cat daemon)/stat'; lives neighbour; echo entered";
    prints(text, "entered\n");
}

#[test]
fn clones_are_told_apart_by_their_host_names_and_the_manual_says_so() {
    // On a clone, the pid of a live holder is free or is another process's.
    let text = r#"hostname one; nfs-lock L -c 'echo in >guardian; sleep 1000' & await guardian
        sed -i "s/\"pid\":$!,/\"pid\":30000,/" L.lease/state.*
        hostname two; try nfs-lock -n L true; hostname one; try nfs-lock -n L true"#;
    prints(text, "75\n0\n");
    let manual = std::fs::read_to_string(crate::harness::project().join("docs/nfs-lock.md")).unwrap();
    assert!(manual.contains("Give each clone a host name of its own"));
}
