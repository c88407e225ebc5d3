//! `image`, with a script that stands in for Docker and both of its image stores.

use common::Exit;

use super::{entries, has_own_host_names, start_on_host};
use crate::harness::{Ran, Sandbox};

fn with_docker() -> Sandbox {
    let ci = Sandbox::new().with("SHARDYARD_ENGINE", "docker");
    ci.script("bin/docker", include_str!("docker.sh"));
    ci
}

/// Shell text that asks for the image whose key and content are `key`. `more` ends the build's command.
fn asking(key: &str, more: &str) -> String {
    let build = format!("BUILD='docker build -t soc:ci {key} {more}'");
    format!(r#"echo {key} >{key}; {build} cache-fetch image soc:ci --key-file {key} -- sh -c 'eval "$BUILD"'"#)
}

fn image(ci: &Sandbox, settings: &str, key: &str) -> Ran {
    ci.sh(&format!("export {settings}; {}", asking(key, "")))
}

fn run(ci: &Sandbox, store: &str, id: &str) -> Ran {
    ci.sh(&format!("STORE={store} docker run {id}"))
}

#[test]
fn failures_are_told_from_misses() {
    let ci = with_docker();
    let image = |settings: &str| image(&ci, settings, "k");
    image("STORE=a FAIL=image").fails_with(Exit::Unavailable).stderr_has("Cannot connect").never_says("building");
    let id = image("STORE=a FAIL=save").succeeds().stderr_has("could not be cached").stdout;
    assert!(id.starts_with("sha256:") && entries(&ci).is_empty());
    image("STORE=a").succeeds().stdout_is(&id).never_says("warning");
    image("STORE=b FAIL=load").fails_with(Exit::Unavailable).never_says("set aside");
    image("STORE=b").succeeds().stdout_is(&id).never_says("building");
    image("STORE=c FAIL=images").succeeds().stdout_is(&id).stderr_has("an image may be lost");
    ci.sh("ls c/tags").stdout_is("soc:ci\n");
    ci.sh("cache-fetch image soc --engine rocket").fails_with(Exit::Usage);
}

#[test]
fn a_build_that_leaves_the_tag_as_it_was_caches_nothing() {
    let ci = with_docker().with("STORE", "a");
    let stale = ci.sh("docker build -t soc:ci stale >&2; docker image inspect -f id soc:ci").stdout;
    for settings in ["FAIL=images", "FAIL="] {
        ci.sh(&format!("{settings} cache-fetch image soc:ci -- true")).fails_with(Exit::BadInput);
        ci.sh("docker image inspect -f id soc:ci").stdout_is(&stale);
    }
    assert!(entries(&ci).is_empty());
}

#[test]
fn an_image_is_of_its_command_and_is_not_stored_if_a_key_file_changes() {
    let ci = with_docker().with("STORE", "a");
    let get = |build: &str| {
        let id = ci.sh(&format!("cache-fetch image soc:ci --key-file k {build}")).succeeds().stdout;
        run(&ci, "a", &id).stdout
    };
    ci.write("k", "1");
    let builds = ["-- docker build -t soc:ci one", "-- docker build -t soc:ci two", ""];
    assert_eq!(builds.map(get), ["one\n", "two\n", "two\n"]);
    assert_eq!(get("-- sh -c 'echo 2 >k; docker build -t soc:ci three'"), "three\n");
    assert_eq!(entries(&ci).len(), 2);
}

#[test]
fn no_image_is_built_where_no_root_gives_a_lock() {
    let ci = with_docker().with("STORE", "a");
    ci.sh(&format!("touch root/locks home/.cache; {}", asking("k", ""))).fails_with(Exit::Io).never_says("building");
}

#[test]
fn two_containers_that_share_an_engine_each_cache_their_own_image_even_if_it_does_not_say_who_it_is() {
    for (fails_first, fails_second) in [("", ""), ("info", "info"), ("", "info"), ("info", "")] {
        let ci = with_docker();
        if !has_own_host_names(&ci) {
            return;
        }
        let start = |host: &str, fails: &str, key: &str, more: &str| {
            start_on_host(&ci, host, &format!("export STORE=containerd FAIL={fails}; {}", asking(key, more)))
        };
        let first = start("one", fails_first, "a", "; : >built; until [ -e go ]; do sleep 0.05; done");
        ci.wait_for("built");
        let second = start("two", fails_second, "b", "");
        second.wait_for_stderr("waiting");
        ci.write("go", "");
        for (key, caller) in [("a", first), ("b", second)] {
            run(&ci, "containerd", &caller.wait().succeeds().stdout).stdout_is(&format!("{key}\n"));
            let loaded = image(&ci, "STORE=other", key).succeeds().never_says("building").stdout;
            run(&ci, "other", &loaded).stdout_is(&format!("{key}\n"));
        }
    }
}

#[test]
fn a_build_holds_up_a_load_into_its_own_engine_and_nothing_in_another() {
    let ci = with_docker();
    if !has_own_host_names(&ci) {
        return;
    }
    let start = |host: &str, store: &str, key: &str, more: &str| {
        start_on_host(&ci, host, &format!("export STORE={store}; {}", asking(key, more)))
    };
    let first = start("one", "shared", "a", "; : >built; until [ -e go ]; do sleep 0.05; done");
    ci.wait_for("built");
    start("two", "other", "b", "").wait().succeeds().never_says("waiting");
    let loader = start("three", "shared", "b", "");
    loader.wait_for_stderr("waiting");
    ci.write("go", "");
    run(&ci, "shared", &first.wait().succeeds().stdout).stdout_is("a\n");
    run(&ci, "shared", &loader.wait().succeeds().stdout).stdout_is("b\n");
}

#[test]
fn a_printed_id_outlives_the_next_build_in_the_containerd_store() {
    let ci = with_docker().with("STORE", "containerd");
    let build = |text| ci.sh(&format!("docker build -t soc:ci {text} >&2; docker image inspect -f id soc:ci")).stdout;
    let (lost, without_second_tag) = (build("x"), build("y"));
    run(&ci, "containerd", &lost).stderr_has("No such image");
    let [a, b] = ["a", "b"].map(|key| image(&ci, "STORE=containerd", key).succeeds().stdout);
    for (id, text) in [(without_second_tag, "y\n"), (a, "a\n"), (b, "b\n")] {
        run(&ci, "containerd", &id).stdout_is(text);
    }
}

#[test]
fn only_the_last_eight_images_of_a_name_and_those_with_containers_are_kept() {
    let ci = with_docker().with("STORE", "containerd");
    let ask = |number: usize| image(&ci, "STORE=containerd", &format!("k{number}")).succeeds().stdout;
    let in_use = ask(0);
    ci.sh(&format!("docker create {in_use}")).succeeds();
    for number in [1, 2, 3, 4, 5, 6, 7, 1, 8, 9, 10] {
        ask(number);
    }
    ci.sh("cat containerd/images/* | sort -V | xargs").stdout_is("k0 k1 k4 k5 k6 k7 k8 k9 k10\n");
    ci.sh("rm containerd/containers/*").succeeds();
    run(&ci, "containerd", &ask(2)).stdout_is("k2\n");
    ci.sh("cat containerd/images/* | sort -V | xargs").stdout_is("k1 k2 k5 k6 k7 k8 k9 k10\n");
    ci.sh("ls containerd/tags | grep -c shardyard-kept").stdout_is("8\n");
}

#[test]
fn an_iidfile_with_the_configurations_digest_gives_that_image_and_no_other() {
    let ci = with_docker().with("STORE", "containerd");
    let id = ci.sh(&asking("a", "--iidfile $SHARDYARD_OUT")).succeeds().stdout;
    run(&ci, "containerd", &id).stdout_is("a\n");
    let overtaken = asking("b", "--iidfile $SHARDYARD_OUT; docker build -t soc:ci other");
    ci.sh(&overtaken).fails_with(Exit::BadInput).stderr_has("soc:ci is another one");
    assert_eq!(entries(&ci).iter().map(|entry| &entry["id"]).collect::<Vec<_>>(), [id.trim()]);
}

#[test]
fn an_image_from_the_other_kind_of_store_is_loaded_once_for_each_content() {
    for (from, to) in [("classic", "containerd"), ("containerd", "classic")] {
        let ci = with_docker();
        let (source, target) = (format!("STORE={from}"), format!("STORE={to}"));
        let built = ["a", "b"].map(|key| image(&ci, &source, key).succeeds().stdout);
        for key in ["a", "a", "b", "a", "b", "b"] {
            let id = image(&ci, &target, key).succeeds().never_says("building").stdout;
            assert!(!built.contains(&id));
            for name in [&id[..], "soc:ci"] {
                run(&ci, to, name).stdout_is(&format!("{key}\n"));
            }
        }
        ci.sh(&format!("grep -c load calls.{to}")).stdout_is("2\n");

        // The key is filled again, and this time its build gives another image.
        ci.sh(&format!("rm -r root/images; export {source}; {}", asking("b", "; docker build -t soc:ci new")))
            .succeeds();
        run(&ci, to, &image(&ci, &target, "b").succeeds().stdout).stdout_is("new\n");
    }
}

#[test]
fn a_crowd_of_containers_each_get_their_own_image_and_leave_no_lock_at_the_tag() {
    let ci = with_docker().with("STORE", "containerd");
    if !has_own_host_names(&ci) {
        return;
    }
    let keys = ["a", "b", "c", "d", "e", "f"];
    let callers = keys.map(|key| start_on_host(&ci, key, &asking(key, "")));
    let ids = callers.map(|caller| caller.wait().succeeds().never_says("warning").stdout);
    for (key, id) in keys.iter().zip(&ids) {
        run(&ci, "containerd", id).stdout_is(&format!("{key}\n"));
    }
    ci.sh("find . -path '*/locks/tags/*'").succeeds().stdout_is("");
}
