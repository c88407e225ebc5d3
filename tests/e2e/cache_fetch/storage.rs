//! The local tier, and shared storage that is missing, full, read-only or used by several people.

use common::Exit;

use super::{MAKE, damage, entries, find, noise, the_one};
use crate::harness::{Sandbox, missing};
use crate::mounts::with_own_mounts;

fn with_local_tier() -> Sandbox {
    Sandbox::new().with("SHARDYARD_LOCAL_CACHE", "local")
}

#[test]
fn content_crosses_the_network_once_for_each_machine() {
    let ci = with_local_tier();
    ci.sh("echo shared >f; SHARDYARD_LOCAL_CACHE= cache-fetch put k f; cache-fetch get k first").succeeds();
    damage(&ci, "root");
    // Reading the shared content again would find the damage.
    ci.sh("cache-fetch get k second; cat first second").stdout_is("shared\nshared\n").never_says("damaged");
}

#[test]
fn either_tier_repairs_the_other() {
    let ci = with_local_tier();
    ci.sh(&format!("cache-fetch get k dest {MAKE}")).succeeds();
    damage(&ci, "local");
    ci.sh("cache-fetch get k a; cache-fetch verify").succeeds().stderr_has("set aside").stdout_has("2 sound");
    ci.sh("rm -r root/cache; cache-fetch get k b; SHARDYARD_LOCAL_CACHE= cache-fetch get k c").succeeds();
    ci.sh("cat a b c runs").stdout_is("made\nmade\nmade\nrun\n");
}

#[test]
fn a_local_copy_gives_way_when_the_shared_entry_was_made_anew() {
    let ci = with_local_tier();
    ci.sh("echo old >f; cache-fetch put k f; rm -r root/cache").succeeds();
    ci.sh("echo new >f; SHARDYARD_LOCAL_CACHE= cache-fetch put k f; cache-fetch get k dest; cat dest")
        .stdout_is("new\n");
    the_one(&ci, "local", "content.*");
}

#[test]
fn a_local_tier_that_is_the_root_or_cannot_exist_does_no_harm() {
    let ci = Sandbox::new();
    ci.sh(&format!("SHARDYARD_LOCAL_CACHE=root cache-fetch get k a {MAKE}")).succeeds().never_says("warning");
    ci.sh("SHARDYARD_LOCAL_CACHE=a/below cache-fetch get k b; cat b").stdout_is("made\n").stderr_has("warning");
}

#[test]
fn a_missing_root_is_never_created_and_callers_still_get_their_file() {
    for ci in [Sandbox::new(), with_local_tier()] {
        let ci = ci.with("SHARDYARD_ROOT", "unmounted/root");
        let get = format!("cache-fetch get k dest {MAKE}");
        ci.sh(&format!("{get}; {get}; cat dest runs")).stdout_is("made\nrun\n").stderr_has("warning: SHARDYARD_ROOT");
        ci.sh("cache-fetch dir pip").succeeds().stderr_has("warning");
        ci.sh("cache-fetch verify").fails_with(Exit::Unavailable);
        assert!(!ci.exists("unmounted"));
    }
}

#[test]
fn callers_get_their_file_from_a_full_root_and_nothing_partial_is_kept() {
    let ci = Sandbox::new();
    ci.write("big", noise(1, 2 << 20));
    let text = r#"mount -t tmpfs -o size=1m none root
        get() { cache-fetch get "$1" dest -- sh -c 'echo run; cp big "$SHARDYARD_OUT"'; cmp big dest; rm dest; }
        get no-room-for-content; cache-fetch put k big || echo put $?; find root/cache -mindepth 1
        SHARDYARD_LOCAL_CACHE=local get tiered; SHARDYARD_LOCAL_CACHE=local get tiered
        cp big root/ballast || get no-room-for-a-lock
        SHARDYARD_LOCAL_CACHE=root/local SHARDYARD_ROOT=home get full-local-tier; SHARDYARD_ROOT=home get full-local-tier"#;
    if let Some(ran) = with_own_mounts(&ci, text) {
        ran.succeeds().stdout_is("run\nput 74\nrun\nrun\nrun\n").stderr_has("warning").stderr_has("No space left");
    }
}

#[test]
fn a_full_disk_under_dest_keeps_dest_and_is_not_taken_for_damage() {
    let ci = Sandbox::new();
    ci.write("tree/big", noise(1, 2 << 20));
    let text = "cache-fetch put tree tree; cache-fetch put file tree/big; mkdir out; mount -t tmpfs -o size=1m none out
        echo old >out/dest; for key in file tree; do cache-fetch get $key out/dest || echo $?; done; ls -A out; cat out/*";
    if let Some(ran) = with_own_mounts(&ci, text) {
        ran.succeeds().stdout_is("74\n74\ndest\nold\n").never_says("damaged");
    }
}

#[test]
fn a_read_only_cache_still_serves_hits() {
    let ci = Sandbox::new();
    let text = format!(
        "truncate -s 40M big; cache-fetch put big big; mount --bind root root; mount -o remount,bind,ro root
        cache-fetch get big a 2>&1; SHARDYARD_LOCAL_CACHE=local cache-fetch get big b 2>&1; cmp big a; cmp big b
        cache-fetch get other c || echo $?; cache-fetch get other c {MAKE}; cat c"
    );
    if let Some(ran) = with_own_mounts(&ci, &text) {
        ran.succeeds().stdout_is("1\nmade\n").stderr_has("Read-only");
    }
}

#[test]
fn a_second_user_of_the_group_reads_adds_and_repairs_entries() {
    let ci = Sandbox::new();
    let user = |id: u32| format!("umask 77; setpriv --reuid {id} --regid {id} --groups 60000");
    if ci.sh(&format!("{} true", user(60001))).code() != 0 {
        return missing("the right to act as other users");
    }
    ci.sh("cp \"$(command -v cache-fetch)\" bin; chgrp 60000 . root; chmod 770 . root; : >runs; chmod 666 runs")
        .succeeds();
    let open = MAKE.replace("-c '", "-c 'umask 22; ");
    let get = |id, key: &str| ci.sh(&format!("{} cache-fetch get {key} dest.{id} {open}", user(id))).succeeds();
    get(60001, "k").never_says("warning");
    ci.sh("touch -d @1000 root/cache/*").succeeds();
    get(60002, "k").never_says("warning");
    assert!(entries(&ci)[0]["last_used"].as_u64().unwrap() > 1000);
    damage(&ci, "root");
    get(60002, "k").stderr_has("set aside").never_says("without");
    get(60002, "other").never_says("warning");
    get(60001, "other").never_says("warning");
    assert_eq!((ci.lines("runs").len(), find(&ci, "root", "content.*").len()), (3, 2));

    ci.sh(&format!("{} cache-fetch get private mine {MAKE}", user(60001))).succeeds();
    ci.sh(&format!("{} cache-fetch get private theirs", user(60002))).fails_with(Exit::Io).stderr_has("denied");
    ci.sh(&format!("{} cache-fetch get private theirs {MAKE}; cat theirs", user(60002))).stdout_is("made\n");
}
