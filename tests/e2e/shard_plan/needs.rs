//! A `run` that comes before its needs have ended, and a need that leaves nothing.

use common::Exit;

use super::{project, report};
use crate::harness::wait_until;

const STAGES: &str = "[[stage]]\nname = 'build'\n\
                      step = 'touch began; while [ -e hold ]; do sleep 0.05; done; cp source built'\n\
                      [[stage]]\nname = 'pack'\nneeds = ['build']\nstep = 'true'\n\
                      [[stage]]\nname = 'sim'\nneeds = ['pack']\ncommand = 'grep good built'";

#[test]
fn a_run_waits_for_a_need_that_is_running() {
    let ci = project("a", &STAGES.replace("['pack']", "['build']"));
    let build = ci.start_sh("echo good >built; echo bad >source; touch hold; shard-plan make; shard-plan run build");
    ci.wait_for("began");
    let sim = ci.start_sh("exec shard-plan run sim 2>said");
    wait_until("sim waits or has ended", || {
        ["waiting", "after"].iter().any(|it| ci.lines("said").concat().contains(it))
    });
    ci.sh("rm hold").succeeds();
    build.wait().succeeds();
    sim.wait().fails_with(Exit::No);
    assert!(ci.read("said").contains("waiting for build-1, which sim needs"));
}

#[test]
fn a_run_that_came_before_its_need_began_does_not_count() {
    for root in ["root", ""] {
        let ci = project("a", STAGES).with("SHARDYARD_ROOT", root);
        ci.sh(
            "echo good >built; echo bad >source; shard-plan make; for s in pack sim build; do shard-plan run $s; done",
        )
        .succeeds();
        ci.sh("timing-merge report").fails_with(Exit::No).stdout_has("must run again, since build");
        ci.sh("shard-plan run pack").succeeds();
        report(&ci, Exit::No);
        ci.sh("shard-plan run sim").fails_with(Exit::No);
    }
}

#[test]
fn a_need_that_ended_in_another_directory_was_ordered_by_the_ci_system() {
    let ci = project("a", STAGES);
    let jobs =
        "for s in build pack sim; do export SHARDYARD_BUILD_DIR=$s.dir; shard-plan make; shard-plan run $s; done";
    ci.sh(&format!("echo good >source; {jobs}; mkdir all; for d in *.dir; do cp -R $d/. all; done")).succeeds();
    ci.sh("export SHARDYARD_BUILD_DIR=all; timing-merge report; shard-plan run build; timing-merge report").succeeds();
}

#[test]
fn a_step_that_passes_without_writing_its_output_fails() {
    let step = |outputs: &str| {
        let ci = project("", &format!("[[stage]]\nname = 's'\nstep = 'true'\noutputs = ['{outputs}']"));
        ci.sh("touch old.bit; shard-plan make; shard-plan run")
    };
    step("old.bit").fails_with(Exit::BadInput).stderr_has("that this run wrote");
    step("*.vcd").succeeds();
}
