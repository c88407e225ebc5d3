//! A clear error or the safe reading: never two holders, and never a lock that is stuck for good.

use common::Exit;

use super::{hold, queue, release, sandbox, the_lease};
use crate::harness::missing;
use crate::mounts::with_own_mounts;

#[test]
fn wrong_usage_is_64_and_creates_nothing() {
    let ci = sandbox();
    for (arguments, message) in [
        ("", "LOCK"),
        ("L", "no command"),
        ("9", "descriptor"),
        ("'' true", "names no lock"),
        ("L/.. true", "names no lock"),
        ("L -c true extra", "one argument"),
        ("-s -x L true", "only one"),
        ("-s --slots 2 L true", "only one"),
        ("--slots 2 --pick a L true", "only one"),
        ("--slots 0 L true", "nobody"),
        ("--slots -1 L true", "--slots"),
        ("--pick a,,b L true", "empty name"),
        ("--pick a,a L true", "twice"),
        ("--pick $(seq -s, 1001) L true", "up to 1000"),
        ("-w soon L true", "soon"),
        ("-w -1 L true", "-1"),
        ("-E 256 L true", "256"),
        ("--lease 0 L true", "at least"),
        ("--status L true", "no command"),
        ("--json L true", "--status"),
    ] {
        ci.sh(&format!("nfs-lock {arguments}")).fails_with(Exit::Usage).stderr_has(message);
    }
    ci.sh("SHARDYARD_LEASE=long nfs-lock L true").fails_with(Exit::Usage).stderr_has("SHARDYARD_LEASE");
    assert!(!ci.exists("L.lease"));
}

#[test]
fn enormous_durations_are_refused_or_work() {
    let ci = sandbox();
    for flag in ["--lease", "--wait", "--grace"] {
        for time in ["99999d", "18446744073709551615", "1e30"] {
            let ran = ci.sh(&format!("nfs-lock {flag} {time} L true && nfs-lock -n L true")).never_says("panicked");
            assert!(matches!(ran.code(), 0 | 64), "{flag} {time}: {}", ran.stderr);
        }
    }
}

#[test]
fn a_command_that_cannot_start_gives_the_shells_status_and_frees_the_lock() {
    let ci = sandbox();
    ci.write("data", "");
    ci.sh("nfs-lock L no-such-tool").fails_with(Exit::Code(127)).stderr_has("no-such-tool");
    ci.sh("nfs-lock -n L ./data").fails_with(Exit::Code(126)).stderr_has("Permission denied");
    ci.sh("nfs-lock -n L true").succeeds();
}

#[test]
fn a_missing_directory_is_never_created_and_never_reads_as_a_free_lock() {
    let ci = sandbox();
    ci.sh("nfs-lock unmounted/L true").fails_with(Exit::NotFound).stderr_has("mount the storage");
    ci.sh("nfs-lock --status unmounted/L").fails_with(Exit::NotFound);
    assert!(!ci.exists("unmounted"));
    ci.sh("echo mine >L.lease; nfs-lock L true").fails_with(Exit::Io).stderr_has("move away");
    assert_eq!(ci.read("L.lease"), "mine\n");
}

#[test]
fn a_read_only_directory_refuses_the_lock_but_shows_its_status() {
    let ci = sandbox();
    let _holder = hold(&ci, "root/L stay", "a");
    let text = "mount --bind root root; mount -o remount,bind,ro root
        for lock in L new; do nfs-lock root/$lock echo ran || echo $?; done; nfs-lock --status root/L | grep -c holding";
    if let Some(ran) = with_own_mounts(&ci, text) {
        ran.stdout_is("74\n74\n1\n").stderr_has("Read-only");
    }
}

#[test]
fn a_full_disk_stops_newcomers_and_not_the_holder() {
    let ci = sandbox();
    let text = "mount -t tmpfs -o size=64k none root
        nfs-lock --lease 6s root/L stay a & until [ -e a.in ]; do sleep 0.01; done
        cat /dev/zero >root/ballast || nfs-lock root/L echo ran || echo $?
        beat=$(ls root/L.lease/*/beat.*); while [ -e $beat ]; do sleep 0.05; done
        : >a.go; wait $!; rm root/ballast; nfs-lock -n root/L echo ran";
    if let Some(ran) = with_own_mounts(&ci, text) {
        ran.succeeds().stdout_is("74\nran\n").stderr_has("free some space");
    }
}

#[test]
fn junk_in_the_state_directory_neither_frees_a_held_lock_nor_blocks_a_free_one() {
    for harm in [
        "echo note >README; mkdir sub; mkfifo pipe; touch head/.DS_Store \"$(printf '\\377')\"",
        "touch $lease/Thumbs.db; mkdir $lease/sub",
        "touch $lease/\"$(printf '\\377')\"",
        "for state in state.*; do : >$state; done",
        "for state in state.*; do head -c 999 /dev/urandom >$state; done",
        "for state in state.*; do rm $state; mkfifo $state; done",
        "for state in state.*; do rm $state; mkdir $state; done",
        "for state in state.*; do rm $state; ln -s nowhere $state; done",
        "rm state.*",
        "rm head/*",
        "rm head/*; touch head/junk",
        "rm head/*; touch head/\"$(printf '\\377')\"",
        "rm -r head state.*",
        "rm -r head; echo junk >head",
        "touch head/0.00000000000000000000000000000000",
        "touch head/99.00000000000000000000000000000000",
    ] {
        let ci = sandbox();
        let holder = hold(&ci, "L stay", "a");
        let lease = the_lease(&ci);
        ci.sh(&format!("cd L.lease; lease=../{lease}; {harm}")).succeeds();
        ci.sh(&format!("# {harm}\nnfs-lock -n L true")).fails_with(Exit::Busy);
        ci.sh(&format!("# {harm}\nnfs-lock --status L")).succeeds().stdout_has("holding");
        release(&ci, holder, "a");
        ci.sh(&format!("# {harm}\nnfs-lock -w 60 L true")).succeeds();
    }
}

#[test]
fn waiters_survive_the_loss_of_the_state() {
    let ci = sandbox();
    let holder = hold(&ci, "L stay", "a");
    let waiters = [(); 3].map(|()| queue(&ci, "L -c 'test -e a.go && mkdir inside && sleep 0.05 && rmdir inside'"));
    ci.sh("rm L.lease/state.*").succeeds();
    release(&ci, holder, "a");
    waiters.into_iter().for_each(|waiter| drop(waiter.wait().succeeds()));
}

#[test]
fn a_newer_releases_state_is_refused_and_kept() {
    let ci = sandbox();
    ci.sh(r#"nfs-lock L true; sed -i 's/"version":1/"version":2/' L.lease/state.*; cp -r L.lease before"#).succeeds();
    for arguments in ["L true", "--status L"] {
        ci.sh(&format!("nfs-lock {arguments}")).fails_with(Exit::BadInput).stderr_has("upgrade");
    }
    ci.sh("diff -r before L.lease").succeeds();
}

#[test]
fn users_of_one_group_share_a_lock_whatever_their_umask() {
    let ci = sandbox();
    let user = |id: u32| format!("umask 77; exec setpriv --reuid {id} --regid {id} --groups 60000 nfs-lock");
    ci.sh("cp \"$(command -v nfs-lock)\" bin").succeeds();
    if ci.sh(&format!("chgrp 60000 .; chmod 770 .; {} --version", user(60001))).code() != 0 {
        return missing("the right to act as other users");
    }
    let mut holder = ci.start_sh(&format!("{} L stay a", user(60001)));
    ci.wait_for("a.in");
    ci.sh(&format!("{} -n L true", user(60002))).fails_with(Exit::Busy).stderr_has("(stay)");
    ci.sh(&format!("{} L true", user(60003).replace("--groups 60000", "--clear-groups"))).fails_with(Exit::Io);
    holder.kill();
    ci.sh(&format!("{} L true", user(60002))).succeeds();
}
