//! `kill -9` at random instants, with a reader fetching all the while.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use common::Exit;

use super::{RUNS, files_in, noise, sandbox};
use crate::harness::{Random, Sandbox};

const STEPS: [&str; 3] =
    ["bitstream-handoff stage --board A d", "bitstream-handoff publish", "prune --keep 1 --days 0"];
const FILES: u64 = 8;

fn content(build: u64, file: u64) -> Vec<u8> {
    noise(build * FILES + file, 20_000)
}

/// Every marker in sight describes the zip beside it, and no build has lost only some of its files.
fn check_markers(ci: &Sandbox) {
    let job = ci.path(RUNS).join("soc");
    let files = files_in(&job);
    for name in files.iter().filter(|name| !name.starts_with('.')) {
        let build = name.split('/').next().unwrap();
        assert!(name.contains(".shardyard-tmp.") || files.contains(&format!("{build}/build.json")), "{files:?}");
        if let Some(zip) = name.strip_suffix(".READY") {
            let marker: serde_json::Value = serde_json::from_slice(&fs::read(job.join(name)).unwrap()).unwrap();
            assert_eq!(marker["sha256"], common::digest::of(&fs::read(job.join(zip)).unwrap()), "{name}");
        }
    }
}

/// Gives the number of fetches. Each must be whole, and none older than the one before.
fn read_until(ci: &Sandbox, stop: &AtomicBool) -> usize {
    let (mut fetches, mut newest) = (0, 0);
    while !stop.load(Relaxed) {
        let fetched =
            ci.run(&["bitstream-handoff", "fetch", "--board", "A", "--json", "got"]).fails_with(Exit::Done).json();
        let build: u64 = fetched["build"].as_str().unwrap().parse().unwrap();
        assert!(build >= newest, "build {build} after {newest}");
        assert!((0..FILES).all(|file| fs::read(ci.path(&format!("got/d/{file}"))).unwrap() == content(build, file)));
        (fetches, newest) = (fetches + 1, build);
    }
    fetches
}

struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn a_marker_always_means_a_whole_package() {
    let wanted: usize = std::env::var("SHARDYARD_ROUNDS").map_or(200, |rounds| rounds.parse().unwrap());
    let ci = sandbox().with("SHARDYARD_SHARD", "s1");
    let start = |build: u64, step: &str| {
        let mut command = ci.command(&step.split(' ').collect::<Vec<_>>());
        command.env("SHARDYARD_BUILD", build.to_string());
        crate::harness::Running::start(command)
    };
    let (mut random, mut kills, mut lasts) = (Random(7), [0; 3], [Duration::ZERO; 3]);
    let mut run_build = |build: u64| {
        (0..FILES).for_each(|file| ci.write(&format!("d/{file}"), content(build, file)));
        for (at, step) in STEPS.iter().enumerate() {
            // Each try goes on from what the last one left, until one ends by itself or is left to.
            for tries in 0.. {
                let (began, mut running) = (Instant::now(), start(build, step));
                if build > 1 && tries < 2 {
                    std::thread::sleep(lasts[at] * random.below(1000) as u32 / 1000);
                    running.kill();
                }
                let ran = running.wait();
                check_markers(&ci);
                if ran.code() != 128 + 9 {
                    ran.succeeds();
                    lasts[at] = began.elapsed();
                    break;
                }
                kills[at] += 1;
            }
        }
        kills
    };
    run_build(1);
    let stop = AtomicBool::new(false);
    let last = std::thread::scope(|scope| {
        let (reader, stopper) = (scope.spawn(|| read_until(&ci, &stop)), StopOnDrop(&stop));
        let is_enough =
            |kills: [usize; 3]| kills.iter().sum::<usize>() >= wanted && kills.iter().all(|&n| n >= wanted / 5);
        let last = (2..).find(|&build| is_enough(run_build(build)) || reader.is_finished()).unwrap();
        drop(stopper);
        assert!(reader.join().unwrap() > 0);
        last
    });

    ci.sh("prune --keep 1 --days 0").succeeds();
    ci.sh(&format!("ls -A {RUNS}/soc")).stdout_is(&format!("{last}\n"));
    ci.sh(&format!("find {RUNS}/soc -name '.*'")).stdout_is("");
}
