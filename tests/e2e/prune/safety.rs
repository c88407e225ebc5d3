//! What is never removed, and what crashes leave.

use std::fs;
use std::time::Duration;

use store::cache::Tree::{Agents, Cache};
use store::in_use;
use store::jobs::Owned;

use super::{age, artifacts, entry, present, prune, root};
use crate::bitstream_handoff::{self, files_in};
use crate::harness::{Running, Sandbox};

const ALL: &str = "--keep 0 --days 0 --max-size 0";
const ID: &str = "0123456789abcdef0123456789abcdef";

/// Holds the lock of `path` from another process, as a user of it does.
fn hold(ci: &Sandbox, path: &str) -> Running {
    let text = format!(
        "mkdir -p $(dirname root/locks/{path}); exec nfs-lock -s root/locks/{path} -c 'touch held; exec sleep 600'"
    );
    ci.sh("rm -f held").succeeds();
    let holder = ci.start_sh(&text);
    ci.wait_for("held");
    holder
}

#[test]
fn a_home_directory_loses_nothing_and_gains_nothing() {
    let ci = Sandbox::new();
    let theirs = "builds/kernel/6/vmlinux builds/kernel/7/plan.json builds/notes.txt artifacts/ci_runs/mine/1/thesis.tex \
        artifacts/ci_runs/mine/holiday/zips/a.zip artifacts/1/a images/2019/cat.jpg images/c++/a cache/pip/a agents/007/a \
        jobs/offer.json jobs/2024/cv.pdf jobs/0123456789abcdef0123456789abcdef/cv.pdf timings/a.tmp locks/door.lease/key locks/cache/mine.lease/a trash/a .trash/a tmp/a \
        .shardyard-tmp.mine .shardyard-trash.mine/a .nfs0001";
    theirs.split_whitespace().for_each(|path| ci.write(&format!("root/{path}"), "{}"));
    fs::create_dir(ci.path("root/builds/kernel/8")).unwrap();
    age(&ci, "", 999.0);
    let before = ci.sh("find root | sort").stdout;
    assert!(prune(&ci, ALL).values().all(|decision| decision.starts_with("keep")));
    ci.sh("find root | sort").stdout_is(&before);
}

#[test]
fn nothing_behind_a_symbolic_link_is_removed() {
    let (ci, other) = (Sandbox::new(), Sandbox::new());
    let outside = [
        artifacts(&other, "soc", 1, &["A"], 99.0),
        artifacts(&other, "soc", 2, &["A"], 99.0),
        entry(&other, Cache, "a", 9, 99.0),
    ];
    let (inside, there) = ([artifacts(&ci, "soc", 3, &[], 99.0)], other.path("root").display().to_string());
    ci.sh(&format!(
        "cd root; ln -s {there}/cache cache; cd artifacts/ci_runs; ln -s {there}/artifacts/ci_runs/soc linked
        ln -s {there}/{} soc/1; ln -s {there} soc/3/link; touch -d '99 days ago' soc/3",
        outside[0]
    ))
    .succeeds();
    let before = files_in(other.dir());
    let decided = prune(&ci, ALL);
    assert_eq!(["cache", "artifacts/ci_runs/linked", &outside[0]].map(|path| &decided[path]), ["keep elsewhere"; 3]);
    assert_eq!((present(&ci, &inside), files_in(other.dir())), ("-".into(), before));
}

#[test]
fn what_is_in_use_is_skipped_and_named_and_goes_once_its_user_is_dead() {
    let ci = Sandbox::new();
    let paths = [entry(&ci, Agents, "busy", 9, 99.0), entry(&ci, Cache, "idle", 9, 99.0)];
    let mut user = hold(&ci, &paths[0]);
    ci.sh("prune").succeeds().stdout_has(&format!("in use by pid {}", user.pid()));
    assert_eq!(present(&ci, &paths), "x-");
    user.kill();
    user.wait();
    crate::harness::wait_until("the guardian has gone too", || {
        in_use::users(&root(&ci), &paths[0]).unwrap().is_empty()
    });
    prune(&ci, "");
    assert_eq!((present(&ci, &paths), files_in(&ci.path("root/locks")).len()), ("--".into(), 0));
}

#[test]
fn a_user_that_has_gone_silent_is_watched_before_it_is_revoked() {
    let ci = Sandbox::new().with("SHARDYARD_LEASE", "3s");
    let user = ci.start_sh("exec cache-fetch dir pip -- sh -c 'touch held; exec sleep 600'");
    ci.wait_for("held");
    user.signal("STOP");
    age(&ci, "", 99.0);
    ci.sh("prune > /dev/null; ls -A root/agents").succeeds().stderr_has("watching 1 silent lease").stdout_is("");
}

#[test]
fn the_record_of_an_lsf_job_goes_once_it_has_ended_and_is_as_old_as_a_build_may_be() {
    let ci = Sandbox::new();
    let jobs = [(true, 3.0), (true, 1.0), (false, 3.0)].map(|(has_ended, days)| {
        let job = Owned::for_scheduler(&root(&ci), "lsf", Duration::from_secs(3600), |id| format!("sy-{id}")).unwrap();
        let path = format!("jobs/{}", job.record().id());
        if has_ended {
            job.record().close().unwrap();
            job.release();
        }
        age(&ci, &path, days);
        (job, path)
    });
    let paths = jobs.each_ref().map(|(_, path)| path.clone());
    assert_eq!(prune(&ci, "")[&paths[0]], "remove finished-job");
    assert_eq!(present(&ci, &paths), "-xx");
    prune(&ci, ALL);
    assert_eq!(present(&ci, &paths), "--x");
}

#[test]
fn a_running_shard_protects_the_packages_of_its_build() {
    let ci = Sandbox::new();
    let paths = [1, 2].map(|build| artifacts(&ci, "soc", build, &["A"], 99.0));
    let _shard = in_use::share(&root(&ci), "builds/soc/1").unwrap();
    assert_eq!(prune(&ci, "--tree artifacts --keep 0")[&paths[0]], "keep in-use");
    prune(&ci, ALL);
    assert!(!in_use::users(&root(&ci), "builds/soc/1").unwrap().is_empty(), "a live lock stays without its tree");
}

#[test]
fn users_locks_and_the_timing_history_stay() {
    let ci = Sandbox::new();
    ci.sh("mkdir -p root/locks/cache root/boards; for lock in board boards/u250 locks/board locks/cache/mine; do nfs-lock root/$lock true; done").succeeds();
    ci.write("root/timings/soc.json", "{}");
    age(&ci, "", 999.0);
    let before = files_in(&ci.path("root"));
    prune(&ci, ALL);
    assert_eq!(files_in(&ci.path("root")), before);
}

#[test]
fn the_turns_of_killed_callers_go_and_those_of_the_living_stay() {
    let ci = Sandbox::new();
    let call = |name: &str| {
        let waits = format!("touch ../{name}.began; until [ -e ../go ]; do sleep 0.05; done");
        ci.start_sh(&format!(
            "mkdir {name}; cd {name}; echo $$ >../{name}.pid; exec cache-fetch run -- sh -c '{waits}'"
        ))
    };
    let turns = || ci.sh("cd root/locks; ls -d commands/* tags/* 2>/dev/null || :").stdout;
    ci.sh("mkdir -p root/locks/commands; nfs-lock root/locks/commands/mine true").succeeds();
    let users_own = turns();
    let living = call("living");
    ci.wait_for("living.began");
    let kept = turns();
    let killed = call("killed");
    ci.wait_for("killed.began");
    ci.sh("kill -9 $(cat killed.pid); mkdir root/locks/tags; nfs-lock root/locks/tags/soc true").succeeds();
    assert_eq!(turns().lines().count(), 4, "{}", turns());
    prune(&ci, "--tree cache");
    assert_eq!(turns().lines().count(), 4);
    crate::harness::wait_until("the killed caller's turn is cleared", || {
        assert!(prune(&ci, "").values().all(|it| it.starts_with("keep") || it == "remove dead-lock"));
        turns() == kept
    });
    ci.write("go", "");
    living.wait().succeeds();
    drop(killed.wait());
    assert_eq!(turns(), users_own);
}

#[test]
fn an_unfinished_build_stays_for_thirty_days() {
    let ci = bitstream_handoff::sandbox();
    let paths = [("1", 31.0), ("2", 29.0)].map(|(build, days)| {
        bitstream_handoff::stage(&ci, build, &["A"]);
        age(&ci, &format!("artifacts/ci_runs/soc/{build}"), days);
        format!("artifacts/ci_runs/soc/{build}")
    });
    assert_eq!(prune(&ci, ALL)[&paths[1]], "keep unfinished");
    assert_eq!(present(&ci, &paths), "-x");
}

#[test]
fn a_newer_package_that_is_damaged_or_unmarked_does_not_cost_a_board_its_last_good_one() {
    let ci = bitstream_handoff::sandbox();
    let paths = ["1", "2", "3", "4", "5"].map(|build| {
        bitstream_handoff::publish(&ci, build, &["A"]);
        format!("artifacts/ci_runs/soc/{build}")
    });
    ci.sh("cd root/artifacts/ci_runs/soc; echo cut > 3/zips/default/A.zip; rm 4/zips/default/A.zip 5/zips/default/A.zip.READY").succeeds();
    prune(&ci, ALL);
    assert_eq!(present(&ci, &paths), "-xx--");
}

#[test]
fn what_a_later_release_wrote_stays() {
    let ci = Sandbox::new();
    let paths = [artifacts(&ci, "soc", 1, &[], 99.0), entry(&ci, Cache, "a", 9, 99.0)];
    ci.write(&format!("root/{}/build.json", paths[0]), r#"{"version":99}"#);
    ci.write(&format!("root/{}/entry.json", paths[1]), r#"{"version":99}"#);
    age(&ci, "", 99.0);
    assert!(prune(&ci, ALL).values().all(|decision| decision == "keep unreadable"));
    assert_eq!(present(&ci, &paths), "xx");
}

#[test]
fn what_crashes_leave_is_cleared_but_not_what_is_still_being_written() {
    let ci = Sandbox::new();
    let [idle, busy] = ["soc", "dv"].map(|job| artifacts(&ci, job, 1, &["A"], 0.0));
    let temp = format!(".shardyard-tmp.{ID}");
    let paths = [
        format!("timings/{temp}"),
        format!("cache/{temp}"),
        format!("artifacts/ci_runs/soc/.shardyard-trash.{ID}"),
        format!("{idle}/zips/full/{temp}"),
        format!("cache/cut-short+{ID}"),
        "locks/builds/soc/7.lease".to_owned(),
        format!("{busy}/zips/full/{temp}"),
        temp.clone(),
    ];
    for (at, path) in paths.iter().enumerate().filter(|(at, _)| *at != 5) {
        ci.write(&format!("root/{path}{}", if [1, 2, 4].contains(&at) { "/half" } else { "" }), "half");
    }
    [0, 1, 4].into_iter().for_each(|at| age(&ci, &paths[at], 1.1));
    drop(in_use::share(&root(&ci), "builds/soc/7").unwrap());
    let _writer = in_use::share(&root(&ci), &busy).unwrap();
    assert_eq!(present(&ci, &paths), "xxxxxxxx");
    prune(&ci, "");
    assert_eq!(present(&ci, &paths), "------xx");
}

#[test]
fn the_draft_of_a_killed_update_is_cleared_and_the_history_stays() {
    let ci = Sandbox::new();
    let cases: String = (0..2000).map(|n| format!(r#"<testcase classname="t" name="n{n}" time="1"/>"#)).collect();
    ci.write("report.xml", format!("<testsuite>{cases}</testsuite>"));
    ci.sh("timing-merge update report.xml").succeeds();
    let history = ci.read("root/timings/default.json");
    // The kernel kills it once its draft outgrows the limit.
    ci.write("report.xml", ci.read("report.xml").replace(r#""1""#, r#""2""#));
    ci.sh("ulimit -c 0; ulimit -f 8; ! timing-merge update report.xml").succeeds();
    let drafts = || ci.sh("find root/timings -maxdepth 1 -name '.shardyard-tmp.*'").stdout.lines().count();
    assert_eq!(drafts(), 1);
    age(&ci, "timings", 1.1);
    prune(&ci, "");
    assert_eq!((drafts(), ci.read("root/timings/default.json")), (0, history));
}

#[test]
fn prunes_may_run_at_once() {
    let ci = Sandbox::new();
    let paths: Vec<String> = (1..=30).map(|build| artifacts(&ci, "soc", build, &["A", "B"], 1.0)).collect();
    let prunes: Vec<Running> = (0..4).map(|_| ci.start_sh("prune --keep 0 --days 0")).collect();
    prunes.into_iter().for_each(|prune| drop(prune.wait().succeeds()));
    prune(&ci, "--keep 0 --days 0");
    assert_eq!(present(&ci, &paths), format!("{}x", "-".repeat(29)));
    ci.sh("ls -A root/artifacts/ci_runs/soc").stdout_is("30\n");
}

#[test]
fn a_directory_in_which_a_user_holds_a_lock_stays_until_it_is_released() {
    let ci = Sandbox::new();
    let paths = [super::planned(&ci, "soc", 1, true), entry(&ci, Agents, "pip", 9, 99.0)];
    let locks = format!("nfs-lock root/{}/board nfs-lock root/{}/pip/index", paths[0], paths[1]);
    let holder = ci.start_sh(&format!("{locks} sh -c 'touch held; until [ -e go ]; do sleep 0.05; done'"));
    ci.wait_for("held");
    let decisions = prune(&ci, ALL);
    assert_eq!(paths.each_ref().map(|path| &*decisions[path]), ["keep in-use"; 2]);
    ci.write("go", "");
    holder.wait().succeeds();
    prune(&ci, ALL);
    assert_eq!(present(&ci, &paths), "--");
}

#[test]
fn an_agents_directory_that_a_tool_still_writes_to_is_not_old() {
    let ci = Sandbox::new();
    let paths = [entry(&ci, Agents, "used", 9, 99.0), entry(&ci, Agents, "idle", 9, 99.0)];
    ci.write(&format!("root/{}/pip/new-wheel", paths[0]), "x");
    prune(&ci, "");
    assert_eq!(present(&ci, &paths), "x-");
}

#[test]
fn a_flipped_byte_in_the_newest_package_keeps_the_one_before_it() {
    let ci = bitstream_handoff::sandbox();
    ["1", "2", "3"].into_iter().for_each(|build| bitstream_handoff::publish(&ci, build, &["A"]));
    let paths = ["1", "2", "3"].map(|build| format!("artifacts/ci_runs/soc/{build}"));
    let zip = ci.path(&format!("root/{}/zips/default/A.zip", paths[2]));
    let mut bytes = fs::read(&zip).unwrap();
    bytes[40] ^= 1;
    fs::remove_file(&zip).unwrap();
    fs::write(&zip, bytes).unwrap();
    ci.sh("prune --keep 1 --days 0").succeeds().stderr_has("is damaged");
    assert_eq!(present(&ci, &paths), "-xx");
}
