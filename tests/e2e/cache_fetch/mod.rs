//! cache-fetch, with real curl and Podman, and a web server on loopback.

mod clones;
mod content;
mod dest;
mod docker;
mod download;
mod image;
mod run;
mod server;
mod sources;
mod storage;
mod together;
mod upkeep;

use std::fs;
use std::path::PathBuf;

use crate::harness::{Random, Running, Sandbox, missing};

/// A source that counts its runs in `runs`, and makes a file that says `made`.
const MAKE: &str = r#"-- sh -c 'echo run >>runs; echo made >"$SHARDYARD_OUT"'"#;

/// Bytes that do not compress.
fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut random = Random(seed);
    (0..length).map(|_| random.below(256) as u8).collect()
}

/// The files below `dir` whose names match `pattern`, outside entries that were set aside.
fn find(ci: &Sandbox, dir: &str, pattern: &str) -> Vec<PathBuf> {
    let found = ci.run(&["find", dir, "-name", "*.damaged", "-prune", "-o", "-name", pattern, "-print"]);
    found.stdout.lines().map(|name| ci.path(name)).collect()
}

#[track_caller]
fn the_one(ci: &Sandbox, dir: &str, pattern: &str) -> PathBuf {
    let [found] = find(ci, dir, pattern).try_into().unwrap_or_else(|all| panic!("not one {pattern}: {all:?}"));
    found
}

/// Flips a bit in the middle of the only entry's content.
#[track_caller]
fn damage(ci: &Sandbox, root: &str) {
    let path = the_one(ci, root, "content.*");
    let mut bytes = fs::read(&path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(path, bytes).unwrap();
}

#[track_caller]
fn nothing_is_left_over(ci: &Sandbox) {
    assert_eq!(find(ci, ".", ".shardyard-*"), [] as [PathBuf; 0]);
}

fn entries(ci: &Sandbox) -> Vec<serde_json::Value> {
    ci.sh("cache-fetch list --json").succeeds().json()["entries"].as_array().unwrap().clone()
}

/// Starts shell text as in a container: with a host name and a home directory of its own.
fn start_on_host(ci: &Sandbox, host: &str, text: &str) -> Running {
    // Podman would take a user namespace for a rootless installation, so root does without one.
    let unshare = if sys::host::uid() == 0 { "unshare --uts" } else { "unshare --uts --map-root-user" };
    let text = format!("hostname {host}; export HOME=$PWD/home/{host}; mkdir -p $HOME; {text}");
    ci.start(&[unshare.split(' ').collect(), vec!["sh", "-ec", &text]].concat())
}

fn has_own_host_names(ci: &Sandbox) -> bool {
    let has_them = start_on_host(ci, "probe", "uname -n").wait().stdout == "probe\n";
    if !has_them {
        missing("a UTS namespace");
    }
    has_them
}
