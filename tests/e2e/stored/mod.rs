//! What a release stored opens in every later one. Each directory here is a project and its root as the programs left
//! them at that format version. Never change one: add another when a format changes.
//!
//! In `1/`, build 1 published, 2 failed and was pruned, 3 awaits its rerun, 4 was run by an agent and awaits `publish`,
//! and 5 was cancelled. The holder of `locks/board` is long dead. `1-status/` has what `status` remembers.
//!
//! In `1-upgrade/`, build 1 taught the history, and 2 has run only its lint.
//! `1-slurm/` has the open record of a Slurm job. `2/` has a plan of version 2, outcomes, peaks, a reusable pass, and the
//! outputs of `sim-1`, which `combine-1` gathered before `sim-2` had run.
//!
//! In `2-branches/`, build 1 is the trunk's and 2 a branch's; both published, and `broken` failed in both. Build 3 was
//! red on one commit, and `rerun` called it fixed on another. `kept/` is the directory of build 4.

use common::Exit;

use crate::farm::Farm;
use crate::harness::{Sandbox, project};

fn stored(version: &str) -> Sandbox {
    let ci = Sandbox::new().with("SHARDYARD_JOB", "soc");
    let from = project().join("tests/e2e/stored").join(version).join(".");
    ci.run(&["cp", "-R", from.to_str().unwrap(), "."]).succeeds();
    ci.sh("chmod -R go-w root").succeeds();
    ci
}

#[test]
fn builds_of_version_1_are_reported_and_go_on() {
    let ci = stored("1");
    let build = |number: u32, text: &str| ci.sh(&format!("export SHARDYARD_BUILD={number}; {text}"));
    build(3, "timing-merge report").fails_with(Exit::No).stdout_has("sim1");
    build(3, "shard-plan run --all && timing-merge report").succeeds();
    assert_eq!([ci.exists("sim1.bit"), ci.exists("sim2.bit")], [true, false]);
    build(4, "shard-plan work && timing-merge report").succeeds();
    assert!(!ci.exists("sim2.bit"));
    build(5, "shard-plan run sim-1").fails_with(Exit::Cancelled).stderr_has("superseded");
    build(6, "shard-plan make --tests tests").succeeds().stderr_has("4 of 4 tests have a timing");
}

#[test]
fn packages_and_staged_parts_of_version_1_reach_the_board() {
    let ci = stored("1");
    ci.sh("bitstream-handoff fetch --board A --build 1 got; cat got/*").stdout_is("1\n1\n");
    ci.sh("SHARDYARD_BUILD=4 bitstream-handoff publish").succeeds();
    ci.sh("bitstream-handoff fetch --allow-older --board A got && cat got/*").succeeds().stdout_is("4\n4\n");

    let ci = stored("1");
    ci.sh("rm -r root/builds root/artifacts/ci_runs/soc/[34]; bitstream-handoff resolve --board A")
        .fails_with(Exit::Older);
}

#[test]
fn the_cache_locks_and_job_records_of_version_1_are_understood() {
    let ci = Farm::on(stored("1"));
    ci.sh("cache-fetch verify").succeeds();
    ci.sh("cache-fetch get tool a && cache-fetch get tree b && cat a b/bin/run").stdout_is("compiler\nscript\n");
    ci.sh("nfs-lock --status root/locks/board").stdout_has("agent-1");
    ci.sh("nfs-lock root/locks/board true").succeeds();
    ci.sh("orphan-reaper").succeeds().stdout_is("");
    let report = ci.sh("prune --dry-run --keep 0 --days 0").succeeds();
    report.never_says("not recognised").never_says("cannot").stdout_has("remove  jobs/");
    let record = store::jobs::Record::all(&store::Root::at(&ci.path("root")).unwrap()).unwrap().remove(0);
    assert_eq!(record.job().unwrap().unwrap().0.member.build.unwrap().build, "5");
}

#[test]
fn status_shows_builds_of_version_1_whatever_is_remembered_of_another_copy() {
    let ci = stored("1");
    ci.write("root/ended-builds.json", include_str!("1-status/ended-builds.json"));
    for _ in 0..2 {
        let status = ci.sh("timing-merge status --json").succeeds().never_says("warning").json();
        assert_eq!(Vec::from_iter(status["builds"].as_array().unwrap().iter().map(|it| &it["build"])), ["3"]);
    }
    ci.sh("prune --dry-run").succeeds().never_says("ended-builds");
}

#[test]
fn the_record_of_a_slurm_job_is_never_looked_for_in_lsf() {
    let ci = Farm::on(stored("1-slurm"));
    let record = store::jobs::Record::all(&store::Root::at(&ci.path("root")).unwrap()).unwrap().remove(0);
    assert_eq!(record.job().unwrap().unwrap().0.kind.scheduler(), Some("slurm"));
    ci.script("bin/squeue", "echo asked >&2; exit 1");
    ci.sh("orphan-reaper").fails_with(Exit::Unavailable).stderr_has("squeue gave no usable answer: asked");
    assert!(ci.calls("bjobs").is_empty());
}

#[test]
fn a_project_of_version_1_with_a_history_and_half_a_build_needs_no_step_by_hand() {
    let ci = stored("1-upgrade");
    let stages = "[[stage]]\nname = 'lint'\nstep = 'true'\n[[stage]]\nname = 'sim'\nplatform = 'fpga'\nshards = 2";
    ci.write("shardyard.toml", format!("runner = 'each'\ncollect = 'echo a'\ncommand = 'true'\n{stages}"));
    let jobs = "for shard in sim-1 sim-2; do shard-plan run --if-planned $shard; done";
    ci.sh(&format!("export SHARDYARD_BUILD=2; shard-plan check; {jobs}; timing-merge update; timing-merge report"))
        .succeeds();
    ci.sh("SHARDYARD_BUILD=3 shard-plan make").succeeds().stderr_has("1 of 1 test");
}

#[test]
fn a_build_of_version_2_goes_on_and_its_records_serve_the_next() {
    let ci = stored("2").with("SHARDYARD_BRANCH", "main");
    let build =
        |number: u32, text: &str| ci.sh(&format!("export SHARDYARD_BUILD={number} SHARDYARD_COMMIT=c{number}; {text}"));
    build(2, "bitstream-handoff publish --board a; shard-plan run sim-2").succeeds();
    build(2, "timing-merge report").fails_with(Exit::No).stdout_has("must run again").stdout_has("1 reused");
    build(2, "shard-plan run combine-1; cat combined; shard-plan run unit-1 >&2")
        .fails_with(Exit::No)
        .stdout_is("a\nb\n");
    assert_eq!(ci.read("ran"), "b\nbroken\n");

    build(3, "SHARDYARD_BRANCH=topic shard-plan make").succeeds();
    // Its pass was not watched.
    build(3, "shard-plan why same").succeeds().stdout_has("no pass of it is recorded");
    build(3, "shard-plan run unit-1").fails_with(Exit::No).never_says("excused");
    assert!(ci.read("root/builds/soc/3/plans/default.json").contains(r#""memory":3"#));
}

#[test]
fn the_cache_the_lock_and_the_build_directories_of_version_2_open_whole() {
    let ci = stored("2-branches");
    ci.sh("cache-fetch verify >&2; cache-fetch get tool a; cache-fetch get tree b; cat a b/bin/run")
        .succeeds()
        .stdout_is("compiler\nscript\n");
    ci.sh("cache-fetch list").succeeds().stdout_has("pip");
    ci.sh("nfs-lock --status root/locks/board").stdout_has("agent-1");
    ci.sh("nfs-lock root/locks/board true").succeeds();
    ci.sh("SHARDYARD_BUILD=4 timing-merge report --build-dir kept").succeeds().stdout_has("2 tests: 2 passed");
    ci.sh("SHARDYARD_BUILD=1 timing-merge report").fails_with(Exit::No).stdout_has("the FIFO overflowed");
    ci.sh("timing-merge status").succeeds().never_says("warning");
    ci.sh("prune --dry-run --keep 0 --days 0").succeeds().never_says("not recognised").never_says("cannot");
    ci.sh("SHARDYARD_BUILD=5 shard-plan make --build-dir kept --set quick").succeeds().stderr_has("have a timing");
}

#[test]
fn a_package_that_recorded_no_branch_has_that_of_its_plan() {
    let ci = stored("2-branches");
    let fetch = |flags: &str| ci.sh(&format!("bitstream-handoff fetch --board A {flags} got; cat got/top.bit"));
    assert_eq!(["", "--branch topic", "--commit c1"].map(|it| fetch(it).succeeds().stdout), ["1\n", "2\n", "1\n"]);
    ci.sh("prune --keep 0 --days 0").succeeds();
    assert!(!ci.exists("root/builds/soc/2"));
    assert_eq!(["", "--branch topic"].map(|it| fetch(it).succeeds().stdout), ["1\n", "2\n"]);
}

#[test]
fn a_stored_build_whose_results_mix_two_commits_is_not_green_and_names_both() {
    let ci = stored("2-branches");
    ci.sh("SHARDYARD_BUILD=3 timing-merge report").fails_with(Exit::No).stdout_has("red3").stdout_has("fix3");
}

#[test]
fn a_failure_of_which_only_the_cause_was_recorded_is_in_the_history_and_excuses_nothing() {
    let ci = stored("2-branches").with("SHARDYARD_COMMIT", "c5");
    ci.sh("timing-merge history").succeeds().stdout_has("broken").stdout_has("the FIFO overflowed");
    let build = |number: u32, branch: &str| {
        let build = "shard-plan make --set quick; shard-plan run --all || :; timing-merge update; timing-merge report";
        ci.sh(&format!("export SHARDYARD_BUILD={number} SHARDYARD_BRANCH={branch}; {build}"))
    };
    build(5, "topic").fails_with(Exit::No);
    build(6, "main");
    build(7, "topic").succeeds().stdout_has("excused");
}
