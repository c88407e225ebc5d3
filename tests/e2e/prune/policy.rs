//! The defaults, `retention.toml` and the flags.

use common::Exit;
use store::cache::Tree::{Agents, Cache, Images};

use super::{artifacts, entry, present, prune};
use crate::harness::Sandbox;

#[test]
fn by_default_a_build_goes_only_when_it_is_both_outside_the_newest_and_old() {
    let ci = Sandbox::new();
    let builds: Vec<String> =
        (1..=33).map(|n| artifacts(&ci, "soc", n, &["A"], if n == 2 { 29.0 } else { 31.0 })).collect();
    let other_job = artifacts(&ci, "other", 1, &["A"], 400.0);
    let decided = prune(&ci, "");
    assert_eq!(present(&ci, &builds), format!("-x-{}", "x".repeat(30)));
    let reasons = [&builds[0], &builds[1], &builds[3], &other_job].map(|path| &decided[path]);
    assert_eq!(reasons, ["remove expired", "keep recent", "keep among-newest", "keep newest-package"]);
}

#[test]
fn by_default_entries_go_by_their_last_use_and_three_images_of_each_name_stay() {
    let ci = Sandbox::new();
    let entries = [(Cache, "a", 29.0), (Cache, "b", 31.0), (Agents, "a", 29.0), (Agents, "b", 31.0)];
    let entries = entries.map(|(tree, label, days)| entry(&ci, tree, label, 10, days));
    let images = [("soc:1", 1.0), ("soc:2", 2.0), ("soc:3", 3.0), ("soc:4", 13.0), ("soc:5", 15.0), ("dv:1", 90.0)];
    let images = images.map(|(tag, days)| entry(&ci, Images, tag, 10, days));
    prune(&ci, "");
    assert_eq!([present(&ci, &entries), present(&ci, &images)], ["x-x-", "xxxx-x"]);
}

#[test]
fn a_size_limit_takes_the_least_recently_used_and_never_a_package() {
    let ci = Sandbox::new();
    let paths = [(Cache, "a", 1.0), (Agents, "b", 2.0), (Cache, "c", 3.0), (Images, "d:1", 4.0)];
    let mut paths = paths.map(|(tree, label, days)| entry(&ci, tree, label, 100_000, days)).to_vec();
    paths.extend([1, 2].map(|build| artifacts(&ci, "soc", build, &["A"], 9.0)));
    assert_eq!(prune(&ci, "--max-size 310K")[&paths[2]], "remove over-size");
    assert_eq!(present(&ci, &paths), "xx-xxx");
    prune(&ci, "--max-size 0 --tree agents");
    assert_eq!(present(&ci, &paths), "x--xxx");
    let _user = store::in_use::share(&super::root(&ci), &paths[0]).unwrap();
    ci.sh("prune --max-size 0").succeeds().stderr_has("more than the limit").stdout_has("in use by pid");
    assert_eq!(present(&ci, &paths), "x---xx");
}

#[test]
fn the_file_overrides_the_defaults_and_the_flags_override_the_file() {
    let ci = Sandbox::new();
    let mut paths: Vec<String> = (1..=4).map(|build| artifacts(&ci, "soc", build, &["A"], 2.0)).collect();
    paths.extend([entry(&ci, Cache, "a", 5000, 1.0), entry(&ci, Cache, "b", 5000, 0.5)]);
    let text = "\u{feff}# ours\r\n[artifacts]\r\nkeep = 3\r\ndays = 1\r\n\r\n[cache]\r\nmax_size = \"8K\"\r\n";
    ci.write("root/retention.toml", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    prune(&ci, "");
    assert_eq!(present(&ci, &paths), "-xxx-x");
    prune(&ci, "--keep=2");
    assert_eq!(present(&ci, &paths), "--xx-x");
    prune(&ci, "--tree cache --tree builds --keep 0 --days 6h");
    assert_eq!(present(&ci, &paths), "--xx--");
}

#[test]
fn a_policy_with_a_mistake_deletes_nothing() {
    let ci = Sandbox::new();
    let old = [entry(&ci, Cache, "a", 10, 99.0)];
    for flags in [
        "--keep -1",
        "--days -1",
        "--days=nan",
        "--max-size -1G",
        "--tree history",
        "--tree builds --max-size 1G",
        "root",
    ] {
        ci.sh(&format!("prune {flags}")).fails_with(Exit::Usage);
    }
    for (text, says) in [
        ("[cache]\nday = 100", "did you mean days?"),
        ("\n[caches]", "did you mean cache?"),
        ("[builds]\nkeep = -3", "-3"),
    ] {
        ci.write("root/retention.toml", text);
        ci.sh("prune --days 0").fails_with(Exit::BadInput).stderr_has("retention.toml:2:").stderr_has(says);
    }
    ci.sh("ln -sf /nowhere root/retention.toml; prune").fails_with(Exit::NotFound);
    ci.sh("SHARDYARD_ROOT=unmounted prune").fails_with(Exit::Unavailable);
    assert_eq!(present(&ci, &old), "x");
}

#[test]
fn a_dry_run_gives_each_decision_with_its_reason_and_bytes() {
    let ci = Sandbox::new();
    let paths = [artifacts(&ci, "soc", 9, &["A"], 3.0), artifacts(&ci, "soc", 10, &["A"], 3.0)];
    ci.sh("prune --dry-run --keep 1 --days 2")
        .succeeds()
        .stdout_is(
            "keep    artifacts/ci_runs/soc/10  1004B  3d00h  has the newest package for full/A\n\
             remove  artifacts/ci_runs/soc/9   1004B  3d00h  outside the newest 1, and older than 2d00h\n",
        )
        .stderr_has("would free 1004B");
    assert_eq!(present(&ci, &paths), "xx");
}

#[test]
fn a_size_with_no_unit_and_an_empty_file_delete_nothing() {
    let ci = Sandbox::new();
    let paths = [entry(&ci, Cache, "a", 5000, 1.0), entry(&ci, Cache, "b", 5000, 31.0)];
    for text in ["", "\u{feff}\r\n# to do\r\n"] {
        ci.write("root/retention.toml", text);
        ci.sh("prune").fails_with(Exit::BadInput).stderr_has("retention.toml is empty");
    }
    ci.write("root/retention.toml", "max_size = 500");
    ci.sh("prune").fails_with(Exit::BadInput).stderr_has("no unit");
    ci.write("root/retention.toml", "version = 1");
    ci.sh("prune --max-size 500").fails_with(Exit::Usage).stderr_has("500G");
    assert_eq!(present(&ci, &paths), "xx");
    ci.sh("prune --max-size 500G; prune --dry-run --max-size 0").succeeds().never_says("warning");
    assert_eq!(present(&ci, &paths), "x-");
    ci.sh("prune --max-size 500B").succeeds();
    assert_eq!(present(&ci, &paths), "--");
}
