//! GitLab's pipelines, run by gitlab-ci-local. Each job gets a copy of the checkout, as on a runner of its own.

use common::Exit;

use super::*;
use crate::harness::{Ran, Sandbox, have};

pub fn run_pipeline(ci: &Sandbox) -> Ran {
    ci.sh("printf '%s\\n' /root /home /bin /ran '/fail.*' /said /combined >.gitignore; git init -q .; git add -A")
        .succeeds();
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
    // gitlab-ci-local runs a job with no rules in any pipeline, and GitLab in no merge request's.
    assert!(ci.read(".gitlab-ci.yml").starts_with("workflow:\n  rules:\n    - when: always\n"));
    run_pipeline(&ci).fails_with(Exit::No).stdout_has("PASS  report default").stdout_has("FAIL  report fpga");
    ci.sh("ls root/timings/*.json").succeeds();
    assert_eq!((ran(&ci), &*ci.read("said")), (EVERYTHING.map(String::from).to_vec(), AWKWARD));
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

#[test]
fn outputs_reach_a_stage_that_always_runs_as_artifacts_and_reports_are_published() {
    if !have("gitlab-ci-local") {
        return;
    }
    let ci = with_gathering(alone(), "generated = ['.gitlab-ci.yml']");
    let plan = "plan:\n  stage: build\n  script: shard-plan make\n  artifacts: {paths: [shardyard-build]}";
    ci.write(
        ".gitlab-ci.yml",
        format!("{plan}\n# shardyard:begin gitlab --plan-job plan --artifacts\n# shardyard:end"),
    );
    ci.sh("touch fail.u2; shard-plan check --fix; ! grep workflow .gitlab-ci.yml").succeeds().stderr_has("starts cold");
    run_pipeline(&ci).fails_with(Exit::No).stdout_has("PASS  combine-1").stdout_has("FAIL  report default");
    has_gathered_and_not_shipped(&ci);
    ci.sh("cd .gitlab-ci-local/artifacts/*/shardyard-report_default; ls junit.xml report.html; cat logs/*/tool.log")
        .succeeds()
        .stdout_has("ERROR: in u2");
}
