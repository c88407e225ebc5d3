//! Several users in one root: what one may not see, and what root makes in another's directory.

use common::Exit;
use store::cache::Tree::Agents;

use super::{age, artifacts, decisions, entry, present};
use crate::harness::{Sandbox, missing};

/// Two users of the group 60000.
const A: &str = "setpriv --reuid 60001 --regid 60001 --groups 60000";
const B: &str = "setpriv --reuid 60002 --regid 60002 --groups 60000";
const GIVE_TO_THE_GROUP: &str =
    "chown -R 60001:60000 root; chmod -R g+rwX root; find root -type d -exec chmod g+s {} +";

/// With copies of the programs, since other users may not reach the build directory.
fn sandbox(programs: &str) -> Option<Sandbox> {
    let ci = Sandbox::new();
    if ci.sh(&format!("{A} true")).code() != 0 {
        missing("root, to act as other users");
        return None;
    }
    ci.sh(&format!("for program in {programs}; do install -m 755 $(command -v $program) bin; done")).succeeds();
    Some(ci)
}

#[track_caller]
fn all_belongs_to_a(ci: &Sandbox, dirs: &str) {
    ci.sh(&format!("find {dirs} ! -user 60001 -o ! -group 60001")).succeeds().stdout_is("");
}

#[test]
fn an_entry_with_a_directory_that_we_may_not_enter_stays_whole() {
    let Some(ci) = sandbox("prune cache-fetch nfs-lock") else { return };
    ci.sh(GIVE_TO_THE_GROUP).succeeds();
    let files = ci.sh(&format!("{A} cache-fetch dir tool")).succeeds().stdout.trim().to_owned();
    ci.sh(&format!("{A} sh -ec 'cd {files}; echo data > data; mkdir -m 700 private'")).succeeds();
    let wait = "touch held; while [ -e held ]; do sleep 0.02; done";
    let holder = ci.start_sh(&format!("cd {files}; exec {A} nfs-lock private/lock sh -c '{wait}'"));
    ci.wait_for(&format!("{files}/held"));
    let prune = |user: &str| {
        let said = decisions(&ci.sh(&format!("{user} prune --json --max-size 1B")).succeeds().json());
        said.into_values().collect::<Vec<_>>()
    };
    // Closed; listed but not entered; entered but not listed; and open, around a lock that is closed.
    for change in
        ["700 .", "740 .", "710 .", "770 .; chmod 700 lock.lease", "770 lock.lease; chmod 700 lock.lease/head"]
    {
        ci.sh(&format!("cd {files}/private; chmod {change}")).succeeds();
        assert_eq!(prune(B), ["keep unreadable"], "{change}");
        assert_eq!(ci.read(&format!("{files}/data")), "data\n");
    }
    assert_eq!(prune(A), ["keep in-use"]);
    // Its owner can look, and still finds the lock.
    ci.sh(&format!("chmod 0 {files}/private")).succeeds();
    assert_eq!(prune(A), ["keep in-use"]);
    ci.sh(&format!("chmod 700 {files}/private; rm {files}/held")).succeeds();
    holder.wait().succeeds();
    assert_eq!(prune(A), ["remove over-size"]);
    assert!(!ci.exists(&files));
}

#[test]
fn a_build_that_we_cannot_see_all_of_stays_and_the_others_go() {
    let Some(ci) = sandbox("prune") else { return };
    let paths = [1, 2, 3].map(|build| artifacts(&ci, "soc", build, &["A"], 99.0));
    ci.sh(&format!("{GIVE_TO_THE_GROUP}; install -d -o 60001 -m 700 root/{}/private", paths[0])).succeeds();
    age(&ci, "artifacts", 99.0);
    ci.sh(&format!("{B} prune --keep 0")).succeeds().stdout_has("private");
    assert_eq!(present(&ci, &paths), "x-x");
}

#[test]
fn locks_that_we_cannot_list_may_be_held() {
    let Some(ci) = sandbox("prune") else { return };
    let build = artifacts(&ci, "soc", 1, &["A"], 0.0);
    let draft = sys::atomic::temp_path(&ci.path("root").join(build));
    std::fs::write(&draft, "being written").unwrap();
    ci.sh(&format!("mkdir -p root/locks/artifacts; {GIVE_TO_THE_GROUP}; chmod 700 root/locks/artifacts")).succeeds();
    ci.sh(&format!("{B} prune")).fails_with(Exit::Io).stderr_has("locks/artifacts");
    assert!(draft.exists());
}

#[test]
fn the_build_that_outdates_a_package_that_we_cannot_see_stays() {
    let Some(ci) = sandbox("prune") else { return };
    // Build 2 lacks the board B. Build 3 has the newest package for A, but has yet to end the kind `full`.
    let paths = [(1, &["A", "B"][..]), (2, &["A"])].map(|(build, boards)| artifacts(&ci, "soc", build, boards, 99.0));
    let newest = artifacts(&ci, "soc", 3, &["A"], 99.0);
    let created = r#"{"secs_since_epoch":1,"nanos_since_epoch":0}"#;
    ci.write(
        &format!("root/{newest}/build.json"),
        format!(r#"{{"version":1,"job":"soc","build":"3","created":{created}}}"#),
    );
    ci.sh(&format!("{GIVE_TO_THE_GROUP}; chmod 700 root/{}/zips", paths[0])).succeeds();
    ci.sh(&format!("{B} prune --keep 0")).fails_with(Exit::Io).stderr_has("could pass for current");
    assert_eq!(present(&ci, &paths), "xx");
    ci.sh(&format!("{A} prune --keep 0")).succeeds();
    assert_eq!(present(&ci, &paths), "x-");
    assert!(ci.exists(&format!("root/{}/zips/full/B.zip.OUTDATED", paths[0])));
}

#[test]
fn a_tree_deeper_than_the_longest_path_is_seen_to_its_end() {
    let ci = Sandbox::new();
    let path = entry(&ci, Agents, "deep", 9, 0.0);
    ci.sh(&format!("cd root/{path}; half=$(printf '%0200d/' $(seq 15)); mkdir -p a/$half b/$half; mv b a/$half"))
        .succeeds();
    assert_eq!(super::prune(&ci, "--max-size 1B")[&path], "remove over-size");
}

#[test]
fn a_lock_that_root_has_used_still_serves_the_directorys_owner() {
    let Some(ci) = sandbox("nfs-lock") else { return };
    ci.sh("install -d -o 60001 -g 60001 -m 755 mine; umask 77; nfs-lock mine/lock find mine ! -user 60001")
        .succeeds()
        .stdout_is("");
    all_belongs_to_a(&ci, "mine");
    ci.sh(&format!("{A} nfs-lock mine/lock true; nfs-lock mine/lock true; {A} nfs-lock mine/lock true")).succeeds();
}

#[test]
fn what_root_prunes_caches_and_runs_in_a_users_root_stays_that_users() {
    let Some(ci) = sandbox("prune cache-fetch shard-plan") else { return };
    let paths = [1, 2, 3].map(|build| artifacts(&ci, "soc", build, &["A"], 99.0));
    ci.sh("chown -R 60001:60001 root home; umask 77; prune --keep 2; echo a > file; chmod 644 file; cache-fetch put k file
        SHARDYARD_ROOT= cache-fetch put k file")
        .succeeds();
    all_belongs_to_a(&ci, "root home");
    assert_eq!(present(&ci, &paths), "-xx");
    let plan = super::planned(&ci, "sim", 1, true);
    ci.sh(&format!("{A} cache-fetch get k home/got; {A} prune --keep 0 --days 0")).succeeds();
    assert_eq!(
        (present(&ci, &paths), present(&ci, &[plan]), ci.read("home/got")),
        ("--x".into(), "-".into(), "a\n".into())
    );
    // pip refuses a cache that is not its user's.
    ci.sh("stat -c %u $(cache-fetch dir pip)").succeeds().stdout_is("0\n");
}

#[test]
fn a_root_that_may_not_give_files_away_still_works() {
    let Some(ci) = sandbox("nfs-lock") else { return };
    // As where NFS squashes root.
    let squashed = "setpriv --bounding-set -chown,-dac_override,-fowner --inh-caps -all";
    ci.sh(&format!(
        "install -d -o 60001 -g 60001 -m 777 mine; umask 77; {squashed} nfs-lock mine/lock true
        stat -c %u mine/lock.lease; {A} nfs-lock mine/lock true"
    ))
    .succeeds()
    .stdout_is("0\n");
}

#[test]
fn root_makes_nothing_through_a_link_in_a_users_lock() {
    let Some(ci) = sandbox("") else { return };
    ci.sh("mkdir elsewhere; install -d -o 60001 mine; ln -s ../elsewhere mine/link").succeeds();
    let mine = sys::handle::Handle::open(&ci.path("mine")).unwrap();
    assert!(mine.create("link/file", b"").is_err() && mine.mkdir("link/dir").is_err());
    ci.sh("find elsewhere -printf '%p %U'").stdout_is("elsewhere 0");
}

#[test]
fn reports_below_a_directory_that_we_may_list_but_not_enter_are_not_passed_over() {
    let Some(ci) = sandbox("timing-merge") else { return };
    for name in ["reports/a.xml", "reports/closed/deeper/b.xml"] {
        ci.write(name, r#"<testsuite name="s"><testcase classname="c" name="t" time="1"/></testsuite>"#);
    }
    ci.sh(&format!("chmod -R a+rX reports; chmod 744 reports/closed; {B} timing-merge report reports"))
        .fails_with(Exit::Io)
        .stderr_has("closed/deeper");
}
