//! Many callers at once, and callers that die.

use std::fs;
use std::time::Instant;

use common::Exit;

use super::server::{Server, whole};
use super::{MAKE, find, noise, nothing_is_left_over, the_one};
use crate::harness::{Random, Running, Sandbox, have, is_alive, wait_until};

const CALLERS: usize = 32;

/// One source for fillers and waiters. It runs the script that `$FILL` names, or else makes a file that says `made`.
const SOURCE: &str = r#"-- sh -c '[ -z "$FILL" ] || exec sh "$FILL"; echo made >"$SHARDYARD_OUT"'"#;

/// Starts a fill of `k` that writes half a file, and then does `last` once `go` exists.
fn start_slow_fill(ci: &Sandbox, flags: &str, last: &str) -> Running {
    let body = r#"echo $$ >pid; echo half >"$SHARDYARD_OUT"; touch started; until [ -e go ]; do sleep 0.05; done"#;
    ci.write("fill.sh", format!("{body}; {last}"));
    let filler = ci.start_sh(&format!("export FILL=fill.sh; exec cache-fetch get k slow {flags} {SOURCE}"));
    ci.wait_for("started");
    filler
}

fn start_waiter(ci: &Sandbox, source: &str) -> Running {
    let waiter = ci.start_sh(&format!("exec cache-fetch get k dest {source}"));
    waiter.wait_for_stderr("waiting");
    waiter
}

#[test]
fn thirty_two_callers_cause_one_request() {
    if !have("curl") {
        return;
    }
    let (ci, (open, gate)) = (Sandbox::new(), std::sync::mpsc::channel::<()>());
    let server = Server::start(move |_| {
        let _ = gate.recv();
        whole("200 OK", "", &noise(1, 1 << 20))
    });
    let start = |n| ci.start_sh(&format!("cache-fetch get k out/{n} --url {} 2>log.{n}", server.url()));
    let callers: Vec<Running> = (0..CALLERS).map(start).collect();
    let is_waiting = |n: &usize| ci.lines(&format!("log.{n}")).concat().contains("waiting");
    wait_until("all but one wait", || (0..CALLERS).filter(is_waiting).count() >= CALLERS - 1);
    drop(open);
    let body = noise(1, 1 << 20);
    for (n, caller) in callers.into_iter().enumerate() {
        caller.wait().succeeds();
        assert!(fs::read(ci.path(&format!("out/{n}"))).unwrap() == body, "{n}");
    }
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn thirty_two_callers_with_four_local_tiers_and_two_shared_dests_cause_one_run() {
    let ci = Sandbox::new();
    let make = r#"echo $$ >>runs; mkdir "$SHARDYARD_OUT"; echo $$ >"$SHARDYARD_OUT/by""#;
    let start = |n: usize| {
        let dest = if n < 8 { n % 2 } else { n };
        ci.start_sh(&format!("SHARDYARD_LOCAL_CACHE=local{} cache-fetch get k out/{dest} -- sh -c '{make}'", n % 4))
    };
    for caller in (0..CALLERS).map(start).collect::<Vec<_>>() {
        caller.wait().succeeds().never_says("warning");
    }
    assert_eq!(ci.lines("runs").len(), 1);
    ci.sh("cat out/*/by").stdout_is(&ci.read("runs").repeat(CALLERS - 6));
    assert_eq!(find(&ci, ".", "content.*").len(), 5);
    nothing_is_left_over(&ci);
}

#[test]
fn a_caller_with_no_source_waits_for_a_fill_that_is_under_way() {
    let ci = Sandbox::new();
    let filler = start_slow_fill(&ci, "", r#"echo rest >>"$SHARDYARD_OUT""#);
    ci.sh("cache-fetch get k dest --wait 0.2").fails_with(Exit::Busy);
    ci.sh(&format!("cache-fetch get another other {MAKE}")).succeeds();
    let waiter = start_waiter(&ci, "");
    assert!(!ci.exists("slow") && !ci.exists("dest"));
    ci.write("go", "");
    filler.wait().succeeds();
    waiter.wait().succeeds();
    assert_eq!(ci.read("dest"), "half\nrest\n");
}

#[test]
fn a_waiter_takes_over_from_a_filler_that_fails_is_cancelled_or_is_killed() {
    for (signal, exit) in [(None, Exit::Code(7)), (Some("TERM"), Exit::Signal(15)), (Some("KILL"), Exit::Signal(9))] {
        let ci = Sandbox::new();
        let (filler, waiter) = (start_slow_fill(&ci, "", "exit 7"), start_waiter(&ci, SOURCE));
        signal.map_or_else(|| ci.write("go", ""), |signal| filler.signal(signal));
        filler.wait().fails_with(exit);
        waiter.wait().succeeds();
        wait_until("the first command is gone", || !is_alive(ci.read("pid").trim().parse().unwrap()));
        ci.sh("cache-fetch get k again; cat dest again").stdout_is("made\nmade\n");
        assert!(!ci.exists("slow"));
        nothing_is_left_over(&ci);
    }
}

#[test]
fn a_filler_that_was_frozen_past_its_lease_does_not_replace_the_entry() {
    let ci = Sandbox::new();
    let filler = start_slow_fill(&ci, "--lease 2s", "true");
    filler.signal("STOP");
    ci.sh(&format!("cache-fetch get k dest {SOURCE}")).succeeds();
    let content = the_one(&ci, "root", "content.*");
    ci.write("go", "");
    filler.signal("CONT");
    filler.wait().succeeds();
    assert_eq!(the_one(&ci, "root", "content.*"), content);
    ci.sh("cache-fetch get k again; cat slow dest again").stdout_is("made\nmade\nmade\n");
}

#[test]
fn a_command_that_answers_term_with_success_caches_nothing() {
    let ci = Sandbox::new();
    let body = r#"trap "exit 0" TERM; echo half >"$SHARDYARD_OUT"; touch started; while :; do sleep 0.05; done"#;
    let filler = ci.start(&["cache-fetch", "get", "k", "dest", "--", "sh", "-c", body]);
    ci.wait_for("started");
    filler.signal("TERM");
    filler.wait().fails_with(Exit::Signal(15));
    ci.sh("cache-fetch get k dest").fails_with(Exit::No);
}

#[test]
fn kill_9_at_any_instant_leaves_no_wrong_dest_and_no_stuck_key() {
    let ci = Sandbox::new();
    let names = ["a", "b", "c", "d"];
    let (old, new) = (b"old".to_vec(), noise(3, 600 << 10));
    names.iter().for_each(|name| ci.write(&format!("tree/{name}"), &new));
    let rounds = std::env::var("SHARDYARD_ROUNDS").map_or(200, |rounds| rounds.parse().unwrap());
    let (mut random, mut killed, mut round) = (Random(5), 0, 0);
    let mut lasts = [std::time::Duration::ZERO; 8];
    while killed < rounds {
        // Every mix of file or tree, fill or hit, and one tier or two. The first run of each is only timed.
        let case = round % 8;
        let (is_tree, is_hit, is_tiered) = (case & 1 != 0, case & 2 != 0, case & 4 != 0);
        let key = format!("{is_tree}-{}", if is_hit { 0 } else { round });
        let (source, dest) = if is_tree { ("tree", "out/tree") } else { ("tree/a", "out/file") };
        let files = if is_tree { names.map(|name| format!("{dest}/{name}")).to_vec() } else { vec![dest.to_owned()] };
        let start = || {
            let copy = format!(r#"cp -r {source} "$SHARDYARD_OUT""#);
            let mut command = ci.command(&["cache-fetch", "get", &key, dest, "--replace", "--", "sh", "-c", &copy]);
            command.env("SHARDYARD_LOCAL_CACHE", if is_tiered { "local" } else { "" });
            Running::start(command)
        };
        let is_all = |content: &Vec<u8>| files.iter().all(|file| fs::read(ci.path(file)).unwrap() == *content);
        files.iter().for_each(|file| ci.write(file, &old));
        let _ = fs::remove_dir_all(ci.path("local"));

        let (mut victim, began) = (start(), Instant::now());
        if round >= 8 {
            std::thread::sleep(lasts[case] * random.below(1000) as u32 / 1000);
            victim.kill();
        }
        let ended = victim.wait();
        match ended.code() {
            137 => killed += 1,
            _ => {
                ended.succeeds();
                lasts[case] = began.elapsed();
            }
        }
        assert!(is_all(&old) || is_all(&new), "round {round} left a mixed or partial DEST");
        start().wait().succeeds().never_says("damaged");
        assert!(is_all(&new), "round {round}");
        round += 1;
    }
    ci.sh("cache-fetch verify; cache-fetch get false-0 out/file; ls -A out | grep -v placed")
        .succeeds()
        .stdout_has("able\nfile\ntree\n");
}
