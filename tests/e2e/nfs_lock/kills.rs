//! `kill -9` at random instants. `SHARDYARD_ROUNDS` sets how often.

use std::time::{Duration, Instant};

use super::sandbox;
use crate::harness::{Random, Sandbox};

const LANES: u64 = 4;

/// Every process of a `job` inherits a kernel lock, so the next one finds it taken exactly if one of them still runs.
fn with_witness() -> Sandbox {
    let ci = sandbox();
    let text = r#"exec 9>>witness; flock -n -E 42 9; [ $? != 42 ] || echo "$1" >>overlaps
        case $2 in
            brief) : >"$1.in" ;;
            plain) exec stay "$1" ;;
            stubborn) exec stubborn "$1" ;;
        esac"#;
    ci.script("bin/job", text);
    ci
}

/// Gives the longest time from a kill to the next command's end, and how many victims had got in.
fn kill_rounds(seed: u64, rounds: u64) -> (Duration, u64) {
    let (ci, mut random) = (with_witness(), Random(seed));
    let (mut usual, mut longest, mut inside) = (Duration::ZERO, Duration::ZERO, 0);
    for round in 0..rounds {
        let kind = ["brief", "plain", "stubborn"][random.below(3) as usize];
        let (name, start) = (round.to_string(), Instant::now());
        // The pause lets a signal that a shell must send arrive at the very start too.
        let mut victim = ci.start_sh(&format!("sleep 0.002; exec nfs-lock L job {name} {kind}"));
        let next = || ci.start(&["nfs-lock", "L", "job", "next", "brief"]);
        let early = (random.below(2) == 0).then(next);
        // These rounds also learn how long getting in takes on this machine just now.
        if round % 5 == 0 {
            ci.wait_for(&format!("{name}.in"));
            usual = start.elapsed();
        } else {
            std::thread::sleep(usual * random.below(1200) as u32 / 1000);
        }
        if random.below(2) == 0 {
            victim.kill();
        } else {
            victim.signal_group("KILL");
        }
        let killed = Instant::now();
        early.unwrap_or_else(next).wait().succeeds();
        longest = longest.max(killed.elapsed());
        victim.wait();
        next().wait().succeeds();
        assert!(!ci.exists("overlaps"), "two commands ran at once in round {round} of the seed {seed}");
        inside += u64::from(ci.exists(&format!("{name}.in")));
    }
    (longest, inside)
}

#[test]
fn a_kill_at_any_instant_leaves_neither_two_commands_nor_a_stuck_lock() {
    let rounds = std::env::var("SHARDYARD_ROUNDS").map_or(120, |rounds| rounds.parse::<u64>().unwrap()).div_ceil(LANES);
    let lanes: Vec<_> = (0..LANES).map(|seed| std::thread::spawn(move || kill_rounds(seed, rounds))).collect();
    let (longest, inside): (Vec<Duration>, Vec<u64>) = lanes.into_iter().map(|lane| lane.join().unwrap()).unzip();
    let (longest, inside) = (longest.iter().max().unwrap(), inside.iter().sum::<u64>());
    println!("{} kills, {inside} with the command inside; the next had run within {longest:.2?}", rounds * LANES);
}

#[test]
fn the_witness_sees_a_process_that_outlives_its_command() {
    let ci = with_witness();
    let mut unguarded = ci.start(&["job", "a", "stubborn"]);
    ci.wait_for("a.in");
    unguarded.kill();
    ci.sh("nfs-lock L job next brief; cat overlaps").stdout_is("next\n");
}
