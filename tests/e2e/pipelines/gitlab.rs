//! GitLab's pipelines, run by gitlab-ci-local. Each job gets a copy of the checkout, as on a runner of its own.

use common::Exit;

use super::{AWKWARD, EVERYTHING, alone, configure, planned_awkwardly, planned_empty, ran};
use crate::harness::{Ran, Sandbox, have};

pub fn run_pipeline(ci: &Sandbox) -> Ran {
    ci.sh("printf '%s\\n' /root /home /bin /ran '/fail.*' /said >.gitignore; git init -q .; git add -A").succeeds();
    ci.sh("git -c user.name=ci -c user.email=ci@localhost commit -q --allow-empty -m ci").succeeds();
    let options = "--shell-isolation --no-artifacts-to-source --no-color --variable GITLAB_CI=true";
    ci.sh(&format!("unset SHARDYARD_JOB SHARDYARD_BUILD; gitlab-ci-local {options}"))
}

#[test]
fn a_child_pipeline_joins_its_parents_build_and_gives_each_platform_a_status() {
    if !have("gitlab-ci-local") {
        return;
    }
    let ci = planned_awkwardly();
    ci.sh("touch fail.s1; shard-plan matrix --format gitlab >.gitlab-ci.yml").succeeds();
    run_pipeline(&ci).fails_with(Exit::No).stdout_has("PASS  report default").stdout_has("FAIL  report fpga");
    assert_eq!((ran(&ci), &*ci.read("said")), (EVERYTHING.map(String::from).to_vec(), AWKWARD));
}

#[test]
fn a_generated_block_runs_one_set_with_no_shared_storage() {
    if !have("gitlab-ci-local") {
        return;
    }
    let ci = alone();
    configure(&ci, "generated = ['.gitlab-ci.yml']");
    let plan = "plan:\n  stage: build\n  script: shard-plan make --set quick\n  artifacts: {paths: [shardyard-build]}";
    ci.write(
        ".gitlab-ci.yml",
        format!("{plan}\n# shardyard:begin gitlab --plan-job plan --artifacts\n# shardyard:end"),
    );
    ci.sh("shard-plan check --fix").succeeds();
    run_pipeline(&ci).succeeds().stdout_has("PASS  report default").stdout_has("PASS  report fpga");
    assert_eq!(ran(&ci), ["lint", "u1", "u2"]);
}

#[test]
fn an_empty_pipeline_passes() {
    if !have("gitlab-ci-local") {
        return;
    }
    let ci = planned_empty();
    ci.sh("shard-plan matrix --format gitlab >.gitlab-ci.yml; rm shardyard-build/.gitignore").succeeds();
    run_pipeline(&ci).succeeds().stdout_has("PASS  nothing to run").stdout_has("PASS  report default");
}
