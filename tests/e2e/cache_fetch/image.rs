//! `image`, with real Podman on stores of the test's own.

use common::Exit;

use super::{damage, entries, has_own_host_names, start_on_host};
use crate::harness::{Ran, Sandbox, have};

const TAG: &str = "soc:ci";

/// A sandbox whose `podman` uses the private store that `$STORE` names, and notes each call in `calls.$STORE`.
fn with_podman() -> Option<Sandbox> {
    let ci = have("podman").then(Sandbox::new)?.with("SHARDYARD_ENGINE", "podman");
    let real = ci.sh("command -v podman").succeeds().stdout;
    let (real, dir) = (real.trim(), ci.dir().display());
    let private = format!(r#"--root "{dir}/$STORE/root" --runroot "{dir}/$STORE/run" --tmpdir "{dir}/$STORE/tmp""#);
    let flags = "--storage-driver vfs --cgroup-manager cgroupfs --events-backend none";
    ci.script("bin/podman", &format!(r#"echo "$1" >>"calls.${{STORE:?}}"; exec {real} {private} {flags} "$@""#));
    ci.script("bin/build", &format!(r#"echo "$1" >>builds; podman build --isolation chroot -t {TAG} "$@""#));
    for version in ["v1", "v2"] {
        ci.write(&format!("{version}/Containerfile"), "FROM scratch\nCOPY version /\n");
        ci.write(&format!("{version}/version"), version);
    }
    Some(ci)
}

fn image(ci: &Sandbox, store: &str, version: &str, build: &str) -> Ran {
    ci.sh(&format!("STORE={store} cache-fetch image {TAG} --key-file {version} {build}"))
}

fn id_of(ci: &Sandbox, store: &str, name: &str) -> String {
    ci.sh(&format!("STORE={store} podman image inspect --format '{{{{.Id}}}}' {}", name.trim())).succeeds().stdout
}

#[test]
fn an_image_built_on_one_store_is_loaded_on_a_second_and_a_third_call_does_no_work() {
    let Some(ci) = with_podman() else { return };
    image(&ci, "a", "v1", "").fails_with(Exit::No);
    let id = image(&ci, "a", "v1", "-- build v1").succeeds().stdout;
    image(&ci, "b", "v1", "-- build v1").succeeds().stdout_is(&id);
    assert_eq!([id_of(&ci, "a", TAG), id_of(&ci, "b", TAG)], [&id[..]; 2]);
    assert_eq!(entries(&ci)[0]["id"], id.trim());

    ci.write("calls.b", "");
    image(&ci, "b", "v1", "-- build v1").succeeds().stdout_is(&id);
    assert_eq!((ci.read("calls.b"), ci.read("builds")), ("image\n".to_owned(), "v1\n".to_owned()));
}

#[test]
fn a_stale_image_with_the_right_tag_is_replaced_and_never_cached() {
    let Some(ci) = with_podman() else { return };
    ci.sh("STORE=b build v1").succeeds();
    let stale = id_of(&ci, "b", TAG);
    image(&ci, "b", "v2", "").fails_with(Exit::No);
    image(&ci, "b", "v2", "-- true").fails_with(Exit::BadInput).stderr_has("no image soc:ci");
    image(&ci, "b", "v2", "-- false").fails_with(Exit::Code(1)).stderr_has("nothing was cached");
    assert_eq!((id_of(&ci, "b", TAG), entries(&ci)), (stale.clone(), vec![]));

    let fresh = image(&ci, "a", "v2", "-- build v2").succeeds().stdout;
    image(&ci, "b", "v2", "").succeeds().stdout_is(&fresh);
    assert!(id_of(&ci, "b", TAG) == fresh && fresh != stale);
    // A build that its engine's layer cache answers is a build all the same.
    image(&ci, "b", "v1", "-- build v1").succeeds().stdout_is(&stale).never_says("warning");
}

#[test]
fn two_builds_that_use_one_tag_at_once_on_one_agent_each_get_their_own_image() {
    let Some(ci) = with_podman() else { return };
    let start = |home: &str, version: &str, then: &str| {
        let image = format!("cache-fetch image {TAG} --key-file {version} -- sh -c 'build {version}; {then}'");
        ci.start_sh(&format!("mkdir {home}; HOME=$PWD/{home} STORE=a {image}"))
    };
    let first = start("ann", "v1", ": >built; until [ -e go ]; do sleep 0.05; done");
    ci.wait_for("built");
    let second = start("bob", "v2", "true");
    second.wait_for_stderr("waiting");
    ci.write("go", "");
    for (version, caller) in [("v1", first), ("v2", second)] {
        let id = caller.wait().succeeds().stdout;
        image(&ci, "b", version, "").succeeds().stdout_is(&id);
        let content = format!("STORE=a podman save {} | tar -xO --wildcards '*.tar' | tar -xO version", id.trim());
        ci.sh(&content).stdout_is(version);
    }
}

#[test]
fn callers_on_two_agents_build_once_and_load_once_and_a_damaged_image_is_built_again() {
    let Some(ci) = with_podman() else { return };
    let start = |agent: &str| {
        let settings = format!("STORE={agent} SHARDYARD_LOCAL_CACHE={agent}.local");
        ci.start_sh(&format!("{settings} cache-fetch image {TAG} --key-file v1 -- build v1"))
    };
    let ids = ["a", "b", "a", "b", "a", "b"].map(start).map(|caller| caller.wait().succeeds().stdout);
    assert!(ids.iter().all(|id| *id == ids[0]));
    ci.sh("cat calls.* | grep -E 'build|save|load' | sort").stdout_is("build\nload\nsave\n");

    damage(&ci, "root");
    let id = image(&ci, "c", "v1", "-- build v1").succeeds().stderr_has("set aside").stdout;
    image(&ci, "a", "v1", "").succeeds().stdout_is(&id);
}

#[test]
fn an_id_that_the_build_writes_counts_whoever_moves_the_tag() {
    let Some(ci) = with_podman() else { return };
    let build = r#"-- sh -c 'build v1 --iidfile "$SHARDYARD_OUT"; cp "$SHARDYARD_OUT" id; build v2'"#;
    let id = image(&ci, "a", "v1", build).succeeds().stdout;
    assert_eq!([id_of(&ci, "a", &ci.read("id")), id_of(&ci, "a", TAG)], [&id[..]; 2]);
}

#[test]
fn two_containers_that_share_a_store_take_turns() {
    let Some(ci) = with_podman() else { return };
    if !has_own_host_names(&ci) {
        return;
    }
    let start = |host: &str, version: &str, then: &str| {
        let image = format!(
            "THEN='{then}' cache-fetch image {TAG} --key-file {version} -- sh -c 'build {version}; eval $THEN'"
        );
        start_on_host(&ci, host, &format!("STORE=a {image}"))
    };
    let first = start("one", "v1", ": >built; until [ -e go ]; do sleep 0.05; done");
    ci.wait_for("built");
    let second = start("two", "v2", "true");
    second.wait_for_stderr("the tag soc:ci on store");
    ci.write("go", "");
    let ids = [first, second].map(|caller| caller.wait().succeeds().never_says("warning").stdout);
    let kept =
        ci.sh("STORE=a podman images --no-trunc --format '{{.Repository}} {{.ID}}' | grep shardyard-kept").stdout;
    assert!(ids[0] != ids[1] && ids.iter().all(|id| kept.contains(id)) && kept.lines().count() == 2, "{kept}");

    // Using an image again replaces its second tag.
    start("one", "v1", "false").wait().succeeds().stdout_is(&ids[0]);
    ci.sh("STORE=a podman images | grep -c shardyard-kept").stdout_is("2\n");
}
