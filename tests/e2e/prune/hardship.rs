//! Full disks, other file systems, and files that may not be removed.

use common::Exit;
use store::cache::Tree::Agents;

use super::{age, artifacts, entry, present};
use crate::harness::{Sandbox, missing};
use crate::mounts::with_own_mounts;

#[test]
fn a_build_that_holds_another_file_system_stays_whole() {
    let ci = Sandbox::new();
    let paths = [1, 2, 3, 4].map(|build| artifacts(&ci, "soc", build, &["A"], 99.0));
    ci.write("mine/a", "mine");
    let text = format!(
        "mkdir root/{0}/zips/tmp root/{1}/zips/bound
        mount -t tmpfs none root/{0}/zips/tmp; echo there > root/{0}/zips/tmp/a; mount --bind mine root/{1}/zips/bound
        prune --keep 0 --days 0; cat root/{0}/zips/tmp/a",
        paths[0], paths[1]
    );
    let Some(ran) = with_own_mounts(&ci, &text) else { return };
    ran.succeeds().stdout_has("there");
    assert_eq!((present(&ci, &paths), ci.read("mine/a")), ("xx-x".into(), "mine".into()));
}

#[test]
fn a_disk_with_no_block_or_no_inode_left_is_pruned_with_or_without_ballast() {
    let fill_blocks = "cat /dev/zero > root/filler || true";
    let fill_inodes = "n=0; while touch root/filler$n; do n=$((n + 1)); done";
    for (first, fill) in [
        ("true", fill_blocks),
        ("true", fill_inodes),
        ("prune --days 999", fill_blocks),
        ("prune --days 999", fill_inodes),
    ] {
        let ci = Sandbox::new();
        let paths = [1, 2, 3, 4].map(|build| artifacts(&ci, "soc", build, &["A"], 99.0));
        let text = format!(
            "mv root seed; mkdir root; mount -t tmpfs -o size=2M,nr_inodes=100 none root; cp -a seed/. root; {first}
            mkdir -p root/locks/artifacts/ci_runs/soc
            nfs-lock -s root/locks/{} sh -c '{fill}; prune --keep 0 > said'
            ls -A root/artifacts/ci_runs/soc",
            paths[1]
        );
        let Some(ran) = with_own_mounts(&ci, &text) else { return };
        ran.succeeds().stderr_has("No space left").stdout_is("2\n4\n");
    }
}

#[test]
fn a_package_that_does_not_fit_is_not_marked_and_a_read_only_root_still_serves() {
    let ci = crate::bitstream_handoff::sandbox();
    ci.write("top.bit", crate::bitstream_handoff::noise(1, 600_000));
    let text = "mount -t tmpfs -o size=1M none root; bitstream-handoff stage --board A top.bit
        bitstream-handoff publish || echo $?; bitstream-handoff resolve --board A || echo $?; find root -name '.*'
        mount -o remount,size=2M root; bitstream-handoff publish > /dev/null; mount -o remount,ro root
        bitstream-handoff fetch --board A got; cmp top.bit got/top.bit; prune --dry-run > /dev/null; prune || echo $?";
    let Some(ran) = with_own_mounts(&ci, text) else { return };
    ran.succeeds().stdout_is("74\n66\n74\n").stderr_has("such as with ").stderr_has("/prune");
}

#[test]
fn read_only_directories_go_and_an_error_stops_nothing_else() {
    if sys::host::uid() != 0 {
        return missing("root, to make files of two users");
    }
    let ci = Sandbox::new();
    let paths = ["closed", "shared", "plain"].map(|label| entry(&ci, Agents, label, 9, 99.0));
    ci.sh(&format!("install -m 755 $(command -v prune) bin; cd root; chown -R 65534 .; chmod 0 {0}/pip; chmod 500 {0}; chown 0 {1}/pip", paths[0], paths[1]))
        .succeeds();
    age(&ci, "agents", 99.0);
    let as_nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups prune";
    ci.sh(as_nobody).fails_with(Exit::Io).stderr_has("pip/wheel").stderr_has("Permission denied").stdout_has("failed");
    assert_eq!(present(&ci, &paths), "---");
    ci.sh("ls -A root/agents | wc -l").stdout_is("1\n");
    ci.sh(as_nobody).fails_with(Exit::Io);
    ci.sh("prune > /dev/null; ls -A root/agents").succeeds().stdout_is("");
}
