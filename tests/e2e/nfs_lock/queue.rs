//! Who gets in, and when.

use common::Exit;
use serde_json::json;

use super::{hold, queue, release, sandbox, status};
use crate::harness::Running;

#[test]
fn a_crowd_loses_no_update_and_its_tokens_rise() {
    let ci = sandbox();
    ci.write("counter", "0\n");
    let add = "read n <counter; echo $((n + 1)) >counter; echo $SHARDYARD_FENCE >>tokens";
    let text = format!("for i in 1 2 3 4 5 6 7 8; do nfs-lock L -c '{add}'; done");
    for worker in (0..12).map(|_| ci.start_sh(&text)).collect::<Vec<_>>() {
        worker.wait().succeeds();
    }
    let tokens: Vec<u64> = ci.lines("tokens").iter().map(|token| token.parse().unwrap()).collect();
    assert_eq!(ci.read("counter"), "96\n");
    assert!(tokens.is_sorted_by(|a, b| a < b), "{tokens:?}");
    // However often a lock is used, the head, its state and a few lost races are all that stays.
    assert!(ci.sh("ls L.lease").stdout.lines().count() < 10);
}

#[test]
fn waiters_enter_in_order_and_one_that_leaves_holds_nobody_up() {
    let ci = sandbox();
    let holder = hold(&ci, "L stay", "a");
    let mut waiters: Vec<Running> = (0..6).map(|place| queue(&ci, &format!("L -c 'echo {place} >>order'"))).collect();
    let (interrupted, mut killed) = (waiters.remove(3), waiters.remove(1));
    interrupted.signal("TERM");
    interrupted.wait().fails_with(Exit::Signal(15));
    killed.kill();
    release(&ci, holder, "a");
    waiters.into_iter().for_each(|waiter| drop(waiter.wait().succeeds()));
    assert_eq!(ci.lines("order"), ["0", "2", "4", "5"]);
}

#[test]
fn readers_share_but_do_not_starve_a_writer() {
    let ci = sandbox();
    let (first, second) = (hold(&ci, "-s L stay", "a"), hold(&ci, "--shared L stay", "b"));
    let writer = queue(&ci, "-x L -c 'echo writer >>order'");
    ci.sh("nfs-lock -sn L true").fails_with(Exit::Busy);
    let reader = queue(&ci, "-s L -c 'echo reader >>order'");
    release(&ci, first, "a");
    assert_eq!(status(&ci)["waiters"].as_array().unwrap().len(), 2);
    release(&ci, second, "b");
    writer.wait().succeeds();
    reader.wait().succeeds();
    assert_eq!(ci.lines("order"), ["writer", "reader"]);
}

#[test]
fn slots_admit_so_many_and_no_more() {
    let ci = sandbox();
    let (first, _second) = (hold(&ci, "--slots 2 L stay", "a"), hold(&ci, "--slots=2 L stay", "b"));
    ci.sh("nfs-lock -n --slots 2 L true").fails_with(Exit::Busy);
    let third = queue(&ci, "--slots 2 L true");
    release(&ci, first, "a");
    third.wait().succeeds();
}

#[test]
fn parties_that_disagree_on_the_slots_take_turns() {
    let ci = sandbox();
    let holder = hold(&ci, "--slots 1 L stay", "a");
    for mode in ["--slots 5", "-s", "--pick a,b", "-x"] {
        ci.sh(&format!("nfs-lock -n {mode} L true")).fails_with(Exit::Busy);
    }
    let waiter = queue(&ci, "--slots 5 L test -e a.go");
    release(&ci, holder, "a");
    waiter.wait().succeeds().stderr_has(r#"as "slots 5" but another party as "slots 1""#);
}

#[test]
fn each_holder_picks_a_name_of_its_own() {
    let ci = sandbox();
    let take = r#"--pick 'u250 a,u250-b' L sh -c 'echo "$SHARDYARD_SLOT" >$0.name; exec stay $0'"#;
    let (_first, second) = (hold(&ci, take, "a"), hold(&ci, take, "b"));
    assert_eq!([ci.read("a.name"), ci.read("b.name")], ["u250 a\n", "u250-b\n"]);
    let third = queue(&ci, "--pick 'u250 a,u250-b' L nfs-lock --slots 3 licences printenv SHARDYARD_SLOT");
    ci.sh("nfs-lock -n --pick u250-b,zcu L printenv SHARDYARD_SLOT").stdout_is("zcu\n");
    release(&ci, second, "b");
    third.wait().succeeds().stdout_is("u250-b\n");
}

#[test]
fn a_conflict_exits_75_or_as_asked_and_names_the_holder() {
    let ci = sandbox();
    let holder = hold(&ci, "L stay", "a");
    for flags in ["-n", "--nonblock", "--nb", "-xn", "-w 0", "-w0.2", "--wait=0.2s", "--timeout 0.2"] {
        let busy = ci.sh(&format!("nfs-lock {flags} L touch ran")).fails_with(Exit::Busy);
        busy.stderr_has(&format!("pid {}", holder.pid())).stderr_has("(stay)");
    }
    ci.sh("nfs-lock -n -E 7 L touch ran").fails_with(Exit::Code(7));
    ci.sh("nfs-lock -w 0.1 -E 0 L touch ran").succeeds();
    assert!(!ci.exists("ran") && status(&ci)["waiters"] == json!([]));
    let patient = queue(&ci, "-w 20m L true");
    release(&ci, holder, "a");
    patient.wait().succeeds();
}

#[test]
fn of_many_that_try_a_new_lock_at_once_exactly_one_gets_it() {
    let ci = sandbox();
    let tries: Vec<Running> = (0..12).map(|_| ci.start_sh("nfs-lock -n L stay a || echo $? >>refused")).collect();
    crate::harness::wait_until("all but one are refused", || ci.lines("refused").len() >= 11);
    ci.write("a.go", "");
    tries.into_iter().for_each(|one| drop(one.wait().succeeds()));
    assert_eq!(ci.lines("refused"), ["75"; 11]);
}

#[test]
fn asking_again_for_ones_own_lock_is_an_error_and_not_a_deadlock() {
    let ci = sandbox();
    for inner in ["nfs-lock L true", "env -i \"$(command -v nfs-lock)\" ./L/ true", "nfs-lock M nfs-lock -s L true"] {
        ci.sh(&format!("nfs-lock L {inner}")).fails_with(Exit::Usage).stderr_has("own wrapper");
    }
    ci.sh("nfs-lock L nfs-lock -w 1h L true").fails_with(Exit::Busy).stderr_has("own wrapper");
    ci.sh("nfs-lock -s L nfs-lock -s L true; nfs-lock --slots 2 L nfs-lock --slots 2 L true").succeeds();
}

#[test]
fn status_shows_each_holder_and_waiter() {
    let ci = sandbox().in_build("soc", "41");
    ci.sh("nfs-lock --status L").succeeds().stdout_is("L is free\n");
    assert!(!ci.exists("L.lease"));
    let (holder, waiter) = (hold(&ci, "L stay", "a"), queue(&ci, "-s L echo 'two words'"));
    let (shown, host) = (status(&ci), ci.sh("uname -n").stdout);
    for (party, pid, command) in
        [(&shown["holders"][0], holder.pid(), "stay"), (&shown["waiters"][0], waiter.pid(), "echo")]
    {
        let found = json!([party["host"], party["pid"], party["job"], party["build"], party["command"]]);
        assert_eq!(found, json!([host.trim(), pid, "soc", "41", command]));
        assert!(party["age"].is_number() && party["stale"] == false, "{party}");
    }
    ci.sh("nfs-lock --status L").stdout_has("holding").stdout_has("waiting").stdout_has("soc #41");
    release(&ci, holder, "a");
    waiter.wait().succeeds();
    assert_eq!(status(&ci), json!({"lock": "L", "holders": [], "waiters": []}));
}

#[test]
fn the_path_itself_is_never_touched_and_flock_plays_no_part() {
    let ci = sandbox();
    ci.sh("nfs-lock absent true; test ! -e absent; mkdir dir; nfs-lock dir/ true; rmdir dir").succeeds();
    ci.sh("echo data >L; flock L nfs-lock -n L cat L; nfs-lock L flock -n L cat L").stdout_is("data\ndata\n");
}

#[test]
fn of_a_command_only_the_programs_name_is_stored_or_shown() {
    let ci = sandbox();
    let holder = hold(&ci, "L env PASSWORD=SECRET stay", "a");
    let waiters =
        ["L true --password SECRET", "L -c 'true SECRET'", "L -c 'TOKEN=SECRET true'"].map(|it| queue(&ci, it));
    ci.sh("nfs-lock --status L; nfs-lock --status --json L; cat L.lease/state.*")
        .stdout_has("env")
        .never_says("SECRET");
    release(&ci, holder, "a");
    for waiter in waiters {
        waiter.wait().succeeds().stderr_has("(env)").never_says("SECRET");
    }
}
