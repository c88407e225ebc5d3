//! Cancelled and aborted builds, and the process trees of shards.

use common::Exit;

use super::{full_farm, pending};
use crate::harness::{Running, Sandbox, is_alive, send_signal, wait_until};

/// Starts a shard whose command has a child that runs `first`, and then sleeps beside a child of its own that has left
/// the session and the environment behind. Gives the pids of those two.
fn start_shard(ci: &Sandbox, build: &str, first: &str) -> (Running, Vec<u32>) {
    let child = format!("{first}; setsid env -i sleep 1000 & echo $! $$ >pids.tmp; mv pids.tmp pids; exec sleep 1000");
    ci.write(&format!("{build}/child.sh"), child);
    let step = "echo $PPID >guardian; sh child.sh & wait";
    ci.write(&format!("{build}/shardyard.toml"), format!("[[stage]]\nname = 'synth'\nstep = '''{step}'''\n"));
    let shard = ci
        .start_sh(&format!("cd {build}; export SHARDYARD_BUILD={build}; shard-plan make; exec shard-plan run synth-1"));
    ci.wait_for(&format!("{build}/pids"));
    (shard, ci.read(&format!("{build}/pids")).split_whitespace().map(|pid| pid.parse().unwrap()).collect())
}

/// Kills shard-plan and its guardian at once, so that neither stops the command.
fn kill_with_guardian(ci: &Sandbox, shard: Running, build: &str) {
    let guardian: i64 = ci.read(&format!("{build}/guardian")).trim().parse().unwrap();
    // A thread that has not yet stopped would see the other die, and end the command itself.
    let is_stopped = |pid: i64| {
        let mut threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        threads.all(|it| std::fs::read_to_string(it.path().join("stat")).is_ok_and(|stat| stat.contains(") T ")))
    };
    let both = [guardian, shard.pid().into()];
    both.iter().for_each(|&pid| send_signal("STOP", pid));
    wait_until("both have stopped", || both.into_iter().all(is_stopped));
    both.iter().for_each(|&pid| send_signal("KILL", pid));
    shard.wait();
    wait_until("the guardian is gone", || !is_alive(guardian as u32));
}

#[test]
fn the_tree_of_a_killed_shard_is_stopped_and_a_live_ones_is_not() {
    let ci = Sandbox::new();
    let (live, living) = start_shard(&ci, "7", ":");
    let (dead, orphans) = start_shard(&ci, "8", ":");
    kill_with_guardian(&ci, dead, "8");
    ci.sh("orphan-reaper --dry-run").succeeds().stdout_has("would stop shard synth-1");
    assert!(orphans.iter().all(|&pid| is_alive(pid)));

    let said = ci.sh("orphan-reaper").succeeds().stdout_has("of default #8: its owner is gone").stdout;
    assert!(said.lines().count() == 1 && !orphans.iter().any(|&pid| is_alive(pid)), "{said}");
    ci.sh("orphan-reaper 2>&1").succeeds().stdout_is("");
    assert!(living.iter().all(|&pid| is_alive(pid)));
    live.signal("TERM");
    live.wait();
}

#[test]
fn a_tree_that_ignores_term_is_killed_after_the_grace() {
    let ci = Sandbox::new();
    let (shard, pids) = start_shard(&ci, "7", "trap '' TERM");
    kill_with_guardian(&ci, shard, "7");
    assert!(pids.iter().all(|&pid| is_alive(pid)));
    let told = ci.sh("orphan-reaper --grace 0.2s --json").succeeds().json();
    assert_eq!([&told["actions"][0]["action"], &told["actions"][1]["action"]], ["stop", "kill"]);
    assert!(!pids.iter().any(|&pid| is_alive(pid)));
}

#[test]
fn a_stranger_that_has_the_owners_pid_lives() {
    let ci = Sandbox::new();
    let (shard, pids) = start_shard(&ci, "7", ":");
    let (owner, mut stranger) = (shard.pid(), ci.start(&["sleep", "1000"]));
    kill_with_guardian(&ci, shard, "7");
    let reuse = format!(r#"s/"pid":{owner},/"pid":{},/"#, stranger.pid());
    ci.sh(&format!("sed -i '{reuse}' root/jobs/*/job.json; orphan-reaper")).succeeds().stdout_has("stopped shard");
    assert!(!stranger.has_ended() && !is_alive(pids[1]));
}

#[test]
fn this_build_ends_a_shard_that_the_abort_did_not_reach() {
    let ci = Sandbox::new();
    let (shard, pids) = start_shard(&ci, "7", ":");
    ci.sh("SHARDYARD_BUILD=8 orphan-reaper --this-build").succeeds().stdout_is("");
    ci.sh("SHARDYARD_BUILD=7 orphan-reaper --this-build").succeeds();
    shard.wait().fails_with(Exit::Cancelled);
    wait_until("the tree is gone", || !pids.iter().any(|&pid| is_alive(pid)));
}

#[test]
fn this_build_ends_the_live_jobs_of_one_build_alone() {
    let farm = full_farm();
    let builds = ["SHARDYARD_BUILD=7", "SHARDYARD_BUILD=8", "SHARDYARD_BUILD=7 SHARDYARD_JOB=other", ""];
    let [aborted, _others @ ..] = builds.map(|build| pending(&farm, build, "x"));
    farm.sh("orphan-reaper --this-build").fails_with(Exit::Usage);
    farm.sh("SHARDYARD_BUILD=7 orphan-reaper --this-build").succeeds();
    aborted.wait().fails_with(Exit::Cancelled);
    assert!(farm.show().jobs.iter().all(|job| job.is_over() == (job.id == 1)));
}

#[test]
fn a_cancelled_platforms_jobs_are_killed_but_not_another_platforms_or_a_later_attempts() {
    let farm = full_farm();
    farm.sh("echo t | SHARDYARD_BUILD=7 shard-plan make --tests - --platform fpga --platform sim").succeeds();
    let members = ["SHARDYARD_PLATFORM=fpga", "SHARDYARD_PLATFORM=sim", "SHARDYARD_PLATFORM=fpga SHARDYARD_ATTEMPT=2"];
    let [cancelled, _others @ ..] = members.map(|member| pending(&farm, &format!("SHARDYARD_BUILD=7 {member}"), "x"));
    farm.sh("SHARDYARD_BUILD=7 shard-plan cancel --platform fpga; orphan-reaper").succeeds();
    cancelled.wait().fails_with(Exit::Cancelled);
    assert!(farm.show().jobs.iter().all(|job| job.is_over() == (job.id == 1)));
}
