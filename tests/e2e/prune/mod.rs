//! `prune`. Every test works in a root that it made itself.

mod hardship;
mod policy;
mod property;
mod safety;
mod users;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use store::Root;
use store::cache::{CacheEntry, Key, Kind, Tree};

use crate::bitstream_handoff::RUNS;
use crate::harness::Sandbox;

fn root(ci: &Sandbox) -> Root {
    Root::at(&ci.path("root")).unwrap()
}

/// Makes a tree, below the root, as old as `days`.
fn age(ci: &Sandbox, relative: &str, days: f64) {
    fn set(path: &Path, time: SystemTime) {
        if path.is_symlink() {
            return;
        }
        fs::read_dir(path).into_iter().flatten().for_each(|entry| set(&entry.unwrap().path(), time));
        File::open(path).unwrap().set_modified(time).unwrap();
    }
    set(&ci.path("root").join(relative), SystemTime::now() - Duration::from_secs_f64(days * 86_400.0));
}

/// A build as FINN writes it, with a package for each board. Gives its path from the root.
fn artifacts(ci: &Sandbox, job: &str, build: u64, boards: &[&str], days: f64) -> String {
    let dir = format!("{RUNS}/{job}/{build}");
    ci.write(&format!("{dir}/BUILD_INFO.txt"), "info");
    for board in boards {
        ci.write(&format!("{dir}/zips/full/{board}.zip"), [0; 1000]);
        ci.write(&format!("{dir}/zips/full/{board}.zip.READY"), "");
    }
    age(ci, &dir["root/".len()..], days);
    dir["root/".len()..].to_owned()
}

/// An entry of about `bytes` that was last used `days` ago. Gives its path from the root.
fn entry(ci: &Sandbox, tree: Tree, label: &str, bytes: usize, days: f64) -> String {
    let (root, key) = (root(ci), Key::new(tree, label, &[label]));
    let (entry, relative) = (CacheEntry::at(&root, key.relative()), key.relative().display().to_string());
    if tree == Tree::Agents {
        ci.write(&format!("root/{relative}/pip/wheel"), vec![0; bytes]);
    } else {
        let mut writer = entry.writer().unwrap();
        writer.write_all(&vec![0; bytes]).unwrap();
        let kind = if tree == Tree::Images { Kind::Image { id: label.to_owned() } } else { Kind::File { mode: 0o644 } };
        writer.publish(label, kind, sys::readers::Readers::All).unwrap();
    }
    age(ci, &relative, days);
    relative
}

/// "action reason" by path.
fn decisions(report: &serde_json::Value) -> BTreeMap<String, String> {
    let text = |row: &serde_json::Value, field: &str| row[field].as_str().unwrap().to_owned();
    let rows = report["decisions"].as_array().unwrap().iter();
    rows.map(|row| (text(row, "path"), format!("{} {}", text(row, "action"), text(row, "reason")))).collect()
}

fn prune(ci: &Sandbox, flags: &str) -> BTreeMap<String, String> {
    decisions(&ci.sh(&format!("prune --json {flags}")).succeeds().json())
}

/// Which of `paths` are there, as a word such as `x--x`.
fn present(ci: &Sandbox, paths: &[String]) -> String {
    paths.iter().map(|path| if ci.exists(&format!("root/{path}")) { 'x' } else { '-' }).collect()
}

/// A build's plan, whose one shard has run or not. Gives its path from the root.
fn planned(ci: &Sandbox, job: &str, build: usize, ended: bool) -> String {
    let run = if ended { "shard-plan run tests-1 -- true" } else { "" };
    ci.sh(&format!(
        "export SHARDYARD_JOB={job} SHARDYARD_BUILD={build}; echo a | shard-plan make --tests - --runner each; {run}"
    ))
    .succeeds();
    format!("builds/{job}/{build}")
}
