//! `dir`, `list`, `verify`, and what `prune` learns from us.

use common::Exit;
use serde_json::json;

use super::{damage, entries};
use crate::harness::Sandbox;

#[test]
fn an_agents_directory_lasts_and_is_its_own() {
    let ci = Sandbox::new();
    let dir = |prefix: &str, name: &str| ci.sh(&format!("{prefix} cache-fetch dir {name}")).succeeds().stdout;
    let pip = dir("", "pip");
    assert!(pip.starts_with(ci.path("root/agents").to_str().unwrap()));
    ci.sh(r#"cache-fetch dir pip -- sh -c 'echo kept >"$SHARDYARD_CACHE/f"; exit 3'"#).fails_with(Exit::Code(3));
    ci.sh(r#"cat "$(cache-fetch dir pip)/f""#).stdout_is("kept\n");
    assert!(![dir("", "../pip"), dir("SHARDYARD_AGENT=b", "pip"), dir("NODE_NAME=c", "pip")].contains(&pip));
    assert!(dir("SHARDYARD_LOCAL_CACHE=local", "pip").starts_with(ci.path("local/agents").to_str().unwrap()));
    assert_eq!(entries(&ci).len(), 4);
}

#[test]
fn an_agents_directory_is_in_use_while_its_commands_run() {
    let ci = Sandbox::new();
    let start = |name: &str| {
        let user =
            ci.start_sh(&format!("cache-fetch dir pip -- sh -c ': >{name}; until [ -e go ]; do sleep 0.05; done'"));
        ci.wait_for(name);
        user
    };
    let users = ["a", "b"].map(start);
    let root = store::Root::at(&ci.path("root")).unwrap();
    let relative = store::cache::inventory(&root).unwrap().remove(0).relative;
    assert!(store::in_use::try_exclusive(&root, &relative).unwrap().is_err());
    ci.write("go", "");
    users.into_iter().for_each(|user| drop(user.wait().succeeds()));
    assert!(store::in_use::try_exclusive(&root, &relative).unwrap().is_ok());
}

#[test]
fn every_hit_records_its_use_in_both_tiers_and_looking_does_not() {
    let ci = Sandbox::new().with("SHARDYARD_LOCAL_CACHE", "local");
    let unused = || entries(&ci).iter().filter(|entry| entry["last_used"] == 1000).count();
    ci.sh("echo a >f; cache-fetch put k f; cache-fetch dir pip; touch -d @1000 */cache/* local/agents/* local/agents/*/files").succeeds();
    ci.sh("cache-fetch verify; cache-fetch list").succeeds();
    assert_eq!(unused(), 3);
    ci.sh("cache-fetch get k dest; cache-fetch dir pip").succeeds();
    assert_eq!(unused(), 0);
}

#[test]
fn list_shows_each_entry() {
    let ci = Sandbox::new();
    ci.sh("cache-fetch list").succeeds().stdout_is("");
    ci.sh("echo a >f; cache-fetch put 'a ##[group]key' f; cache-fetch put tree bin; touch -d @1000 root/cache/*")
        .succeeds();
    ci.sh("cache-fetch list").stdout_has("shared  file  ok      2B").stdout_has("tree  ok").never_says("##[");
    let file = entries(&ci).remove(0);
    let expected = json!({"key": "a ##[group]key", "kind": "file", "tier": "shared", "status": "ok", "problem": null,
        "bytes": 2, "sha256": common::digest::of(b"a\n"), "id": null, "last_used": 1000, "path": file["path"]});
    assert_eq!(file, expected);
    assert!(ci.exists(&format!("{}/entry.json", file["path"].as_str().unwrap())));
}

#[test]
fn verify_sets_a_damaged_entry_aside_unless_it_is_a_dry_run() {
    let ci = Sandbox::new();
    ci.sh("echo a >f; cache-fetch put spoiled f").succeeds();
    damage(&ci, "root");
    ci.sh("cache-fetch put sound f").succeeds();
    let report = ci.sh("cache-fetch verify --dry-run --json").fails_with(Exit::No).json();
    assert_eq!([0, 1].map(|at| report["entries"][at]["status"].clone()), ["ok", "damaged"]);
    ci.sh("cache-fetch verify")
        .fails_with(Exit::No)
        .stdout_has("damaged: \"spoiled\"")
        .stdout_has("1 sound, 1 damaged");
    ci.sh("cache-fetch verify").succeeds().stdout_is("1 sound, 0 damaged, 0 unreadable\n");
    assert_eq!(entries(&ci)[1]["status"], "set-aside");
}
