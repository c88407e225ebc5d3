//! orphan-reaper. Every job here is the test's own.

use common::Exit;

use crate::cluster::{Cluster, Phase, on_each_scheduler};
use crate::harness::Running;

pub fn pending(farm: &dyn Cluster, before: &str, name: &str) -> Running {
    let submitter = farm.submit(&format!("SHARDYARD_LOG=debug SHARDYARD_LSF_POLL=1h {before}"), "", name);
    submitter.wait_for_stderr("has the record");
    submitter
}

pub fn orphan(farm: &dyn Cluster, before: &str, name: &str) {
    let mut submitter = pending(farm, before, name);
    submitter.kill();
    submitter.wait();
}

fn the_jobs_of_dead_submitters_alone_are_killed_with_one_call(farm: &dyn Cluster) {
    farm.close();
    farm.sh("mkdir other").succeeds();
    let _live = pending(farm, "", "live");
    (0..3).for_each(|_| orphan(farm, "", "dead"));
    orphan(farm, "SHARDYARD_ROOT=$PWD/other", "foreign");
    let words = farm.words();
    let told = farm.sh("orphan-reaper --dry-run --json").succeeds().json();
    assert_eq!([&told["actions"][2]["kind"], &told["actions"][2]["state"]], [words.key, "pending"]);
    assert!(!farm.jobs().iter().any(|job| job.is_over()));

    let said = farm.sh("orphan-reaper").succeeds().stdout;
    assert_eq!(said.matches(&format!("stopped {} job", words.title)).count(), 3, "{said}");
    assert!(farm.jobs().iter().all(|job| job.is_over() == job.name.starts_with("sy-dead-")));
    assert_eq!(farm.count_calls(words.programs[2]), 1);
    assert_eq!(farm.records().iter().filter(|record| record.join("closed").exists()).count(), 3);
    farm.sh("orphan-reaper 2>&1").succeeds().stdout_is("");
}

fn this_build_ends_its_running_and_pending_jobs_and_no_others(farm: &dyn Cluster) {
    let (running, pid) = (farm.submit("SHARDYARD_BUILD=7", "", "running"), farm.pid_of("running"));
    farm.close();
    let [waiting, _other] = ["7", "8"].map(|build| pending(farm, &format!("SHARDYARD_BUILD={build}"), "x"));
    farm.sh("SHARDYARD_BUILD=7 orphan-reaper --this-build").succeeds();
    for submitter in [running, waiting] {
        submitter.wait().fails_with(Exit::Cancelled);
    }
    let phases: Vec<Phase> = farm.jobs().iter().map(|job| job.phase).collect();
    assert_eq!((phases, farm.runs(pid)), (vec![Phase::Failed, Phase::Failed, Phase::Pending], false));
}

fn a_killed_submitters_running_job_is_reaped(farm: &dyn Cluster) {
    let (mut submitter, pid) = farm.hold("", "x");
    submitter.kill();
    submitter.wait();
    farm.sh("orphan-reaper").succeeds();
    assert!(farm.jobs()[0].is_over() && !farm.runs(pid));
}

on_each_scheduler!(
    a_killed_submitters_running_job_is_reaped,
    the_jobs_of_dead_submitters_alone_are_killed_with_one_call,
    this_build_ends_its_running_and_pending_jobs_and_no_others,
);
