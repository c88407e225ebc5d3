//! `bitstream-handoff`.

mod bad_input;
mod branches;
mod crashes;
mod planned;
mod publishing;
mod resolving;
mod reused;

use std::fs;
use std::path::Path;

use crate::harness::{Random, Sandbox};

pub const RUNS: &str = "root/artifacts/ci_runs";

/// Build 1 of the job `soc`.
pub fn sandbox() -> Sandbox {
    Sandbox::new().in_build("soc", "1").with("SHARDYARD_COMMIT", "c0ffee")
}

/// Stages `top.bit`, which says "BOARD BUILD", for each board.
pub fn stage(ci: &Sandbox, build: &str, boards: &[&str]) {
    for board in boards {
        ci.write("out/top.bit", format!("{board} {build}"));
        ci.sh(&format!("SHARDYARD_BUILD={build} bitstream-handoff stage --board {board} out/top.bit")).succeeds();
    }
}

/// A finished build with a package for each board.
pub fn publish(ci: &Sandbox, build: &str, boards: &[&str]) {
    stage(ci, build, boards);
    ci.sh(&format!("SHARDYARD_BUILD={build} bitstream-handoff publish")).succeeds();
}

/// A build as FINN's pipeline leaves it. Each zip holds `BOARD/model/top.bit`.
pub fn finn_build(ci: &Sandbox, job: &str, build: &str, boards: &[&str]) {
    let dir = format!("{RUNS}/{job}/{build}");
    ci.write(&format!("{dir}/BUILD_INFO.txt"), "job=finn\n");
    for board in boards {
        let staged = format!("{dir}/deployments/full/{board}/bnn_1");
        ci.write(&format!("{staged}/{board}/model/top.bit"), format!("{board} {build}"));
        let zip = ci.path(&format!("{dir}/zips/full/{board}.zip")).display().to_string();
        ci.sh(&format!("mkdir -p {dir}/zips/full; cd {staged}; zip -qr {zip} {board}/; touch {zip}.READY")).succeeds();
    }
}

/// Every path below `dir` that is not a directory, sorted.
pub fn files_in(dir: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            true => found.extend(files_in(&entry.path()).iter().map(|below| format!("{name}/{below}"))),
            false => found.push(name),
        }
    }
    found.sort();
    found
}

/// Bytes that do not compress.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut random = Random(seed);
    (0..length).map(|_| random.below(256) as u8).collect()
}
