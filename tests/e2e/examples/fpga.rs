//! tests/examples/fpga: on a laptop, on a cluster, and under faults.

use common::Exit;

use super::checkout;
use crate::farm::Farm;
use crate::harness::{Sandbox, have, programs, project, python};
use crate::mounts::with_own_mounts;
use crate::pipelines::run_groovy;

fn with_stand_ins() -> Option<Sandbox> {
    let ci = Sandbox::new().with_pytest("SHARDYARD_TEST_PYTHON")?.with("SHARDYARD_ENGINE", "podman");
    checkout(&ci, "fpga", "work");
    ci.sh("cp work/stand-ins/* bin").succeeds();
    Some(ci)
}

#[test]
fn the_steps_run_on_a_laptop_with_no_root_and_no_lsf() {
    let Some(ci) = with_stand_ins() else { return };
    let ci = ci.with("SHARDYARD_ROOT", "");
    ci.sh("cd work; ci/laptop").succeeds().stdout_has("12 tests: 12 passed").stdout_has("in no job");
    ci.sh("cd work; ci/hardware U250").succeeds().stdout_has("U250 runs");
}

#[test]
fn on_a_cluster_a_board_that_fails_keeps_its_older_package_and_shows_its_job_s_log() {
    let Some(ci) = with_stand_ins() else { return };
    let farm = Farm::on(ci);
    farm.sh("cd work; ci/laptop").succeeds().stdout_has("in LSF job");
    assert_eq!(farm.show().jobs.len(), 4);

    let fails =
        r#"case $* in *Z2*mac*) echo 'ERROR: [Place 30-99] no room'; exit 1 ;; esac; exec stand-ins/vivado "$@""#;
    farm.script("bin/vivado", fails);
    let report = farm.sh("cd work; ci/laptop >/dev/null || timing-merge report --build-dir $(ls -d ../root/builds/netc/[0-9]* | tail -n 1)");
    report.fails_with(Exit::No).stdout_has("Z2/mac/implement").stdout_has("lsf-").stdout_has("[Place 30-99]");
    farm.sh("cd work; ci/hardware U250").succeeds();
    farm.sh("cd work; ci/hardware Z2").fails_with(Exit::Older).stdout_has("Z2 runs");
    farm.sh("sed -n 's/^[-0-9*\\/ ]*\\(. [^ ]* && \\)*//p' work/ci/crontab | grep -v = | sh -ex")
        .succeeds()
        .stderr_has("prune");
}

#[test]
fn the_jenkinsfiles_run_with_an_agent_for_each_shard() {
    let Some(ci) = with_stand_ins().filter(|_| have("groovy")) else { return };
    let farm = Farm::on(ci.with("BUILD_TAG", "jenkins").with("BUILD_NUMBER", "7"));
    run_groovy(&farm, "export JOB_NAME=netc", "work/Jenkinsfile work").succeeds().stdout_has("report default: passed");
    assert_eq!(farm.show().jobs.len(), 4);
    run_groovy(&farm, "export JOB_NAME=lab", "work/Jenkinsfile.hardware work").succeeds().stderr_has("Z2 runs");
}

#[test]
fn a_few_rounds_of_chaos_pass() {
    let (ci, Some(python)) = (Sandbox::new(), python("SHARDYARD_TEST_PYTHON")) else { return };
    if with_own_mounts(&ci, "true").is_some() {
        let ci = ci.with("SHARDYARD_BIN", programs().to_str().unwrap()).with("SHARDYARD_TEST_PYTHON", &python);
        let chaos = project().join("scripts/chaos");
        for seed in ["1", "2", "3"] {
            ci.run(&[chaos.to_str().unwrap(), "--rounds", "1", "--seed", seed])
                .succeeds()
                .stdout_has("1 rounds passed");
        }
    }
}
