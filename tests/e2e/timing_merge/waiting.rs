//! Time in which a test waited, or that a cache spared it, is not learned as its own.

use crate::farm::Farm;
use crate::harness::{Running, Sandbox, project, wait_until};

/// The tests hold things for this long, and compare estimates with the times that the same run measured.
const HOLD: f64 = 2.0;

fn estimate(ci: &Sandbox, test: &str) -> f64 {
    let shown = ci.sh("timing-merge show --json").succeeds().json();
    let mut named = shown.as_object().unwrap().iter().filter(|(id, _)| id.ends_with(test));
    named.next().unwrap().1.as_f64().unwrap()
}

/// Lets `run` wait a while; then checks that this shows as `what` and is not learned.
fn check_wait(ci: &Sandbox, run: Running, is_waiting: impl FnMut() -> bool, release: &str, test: &str, what: &str) {
    wait_until("the test waits", is_waiting);
    std::thread::sleep(std::time::Duration::from_secs_f64(HOLD));
    ci.sh(release).succeeds();
    run.wait().succeeds();
    ci.sh("timing-merge update; timing-merge report --format svg")
        .succeeds()
        .stdout_has(&format!("waiting for {what}"));
    let measured = ci.sh("timing-merge report --format json").json()["seconds"].as_f64().unwrap();
    assert!(estimate(ci, test) <= measured - HOLD * 0.9, "{} of {measured} were learned", estimate(ci, test));
}

fn behind_a_lock(ci: &Sandbox, start: &str, test: &str) {
    let _holder = ci.start_sh("exec nfs-lock L -c 'touch held; until [ -e go ]; do sleep 0.05; done'");
    ci.wait_for("held");
    let run = ci.start_sh(&format!("shard-plan make; exec shard-plan {start}"));
    check_wait(ci, run, || ci.sh("nfs-lock --status L").stdout.contains("waiting"), "touch go", test, "the lock");
}

fn each(ci: &Sandbox, command: &str) {
    ci.write("shardyard.toml", format!("runner = 'each'\ncollect = 'echo one'\ncommand = '{command}'\n"));
}

#[test]
fn waiting_for_a_lock_is_shown_and_not_learned() {
    for start in ["run --all", "work"] {
        let ci = Sandbox::new().in_build("soc", "1");
        each(&ci, "nfs-lock L true");
        behind_a_lock(&ci, start, "one");
    }
}

#[test]
fn under_xdist_a_wait_is_taken_from_its_own_test_alone() {
    let Some(ci) = Sandbox::new().in_build("soc", "1").with_pytest("SHARDYARD_TEST_PYTHON") else { return };
    ci.write("shardyard.toml", "runner = 'pytest'\n[[stage]]\nname = 'unit'\nshards = 1\nworkers = 2\n");
    let waits = "def test_waits():\n    assert os.system('nfs-lock L true') == 0\n";
    let works = "def test_works():\n    time.sleep(3)\n";
    ci.write("test_it.py", format!("import os, time\n{waits}{works}"));
    behind_a_lock(&ci, "run --all", "test_waits");
    assert!(estimate(&ci, "test_works") >= 3.0);
    let measured = ci.sh("timing-merge report --format json").json()["seconds"].as_f64().unwrap();
    assert!(estimate(&ci, "test_works") + estimate(&ci, "test_waits") <= measured - HOLD * 0.9);
}

#[test]
fn waiting_in_a_queue_is_shown_and_not_learned() {
    let farm = Farm::on(Sandbox::new().in_build("soc", "1"));
    farm.double("set slots=0");
    each(&farm, "lsf-submit run -- true");
    let run = farm.start_sh("shard-plan make; exec shard-plan run --all");
    check_wait(&farm, run, || farm.state(1) == "PEND", "lsf-double set slots=1", "one", "LSF");
}

#[test]
fn warm_builds_do_not_lower_the_estimate_of_a_cold_one_but_may_raise_it() {
    let ci = Sandbox::new().with("SHARDYARD_JOB", "soc");
    ci.script(
        "bin/flow",
        r#"cache-fetch get ip out -- sh -c 'sleep 1; echo made >"$SHARDYARD_OUT"'; sleep "${MORE:-0}""#,
    );
    each(&ci, "flow");
    let build = |settings: &str| {
        ci.sh(&format!("export {settings}; shard-plan make; shard-plan run --all; timing-merge update")).succeeds();
        estimate(&ci, "one")
    };
    let cold = build("SHARDYARD_BUILD=1");
    assert!(build("SHARDYARD_BUILD=2") >= cold && build("SHARDYARD_BUILD=3") >= cold && cold >= 1.0);
    let longer = cold * 2.0;
    build(&format!("SHARDYARD_BUILD=4 MORE={longer}"));
    assert!(build(&format!("SHARDYARD_BUILD=5 MORE={longer}")) >= longer);
}

#[test]
fn stored_delays_open() {
    let lines = std::fs::read(project().join("tests/e2e/stored/delays.1000.lab-1")).unwrap();
    assert_eq!(common::delays::read(&lines).map(|delay| delay.seconds).collect::<Vec<_>>(), [12.5, 0.0]);
}

#[test]
fn a_run_that_the_cache_served_does_not_lower_a_peak() {
    let ci = Sandbox::new();
    each(&ci, "cache-fetch get ip ip.bin -- sh build.sh");
    ci.write("build.sh", "python3 -c 'held = b\"x\" * (60 << 20)'; echo ip >\"$SHARDYARD_OUT\"");
    let learned = [1, 2, 3, 4].map(|build| {
        let steps = "shard-plan make; shard-plan run --all; timing-merge update";
        ci.sh(&format!("export SHARDYARD_JOB=soc SHARDYARD_BUILD={build}; {steps}")).succeeds();
        ci.sh(r#"sed -nE 's/.*"megabytes": ?\[([0-9, ]*)\].*/\1/p' root/timings/soc.json"#).succeeds().stdout
    });
    assert!(learned[0].trim().parse::<u32>().unwrap() >= 60 && learned[3] == learned[0], "{learned:?}");
}
