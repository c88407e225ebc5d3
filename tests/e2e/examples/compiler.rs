//! tests/examples/compiler: one CI job for each platform.

use common::Exit;

use super::checkout;
use crate::harness::reproduce::all_fail_again;
use crate::harness::{Sandbox, have};

fn in_gitlab() -> Sandbox {
    let ci =
        Sandbox::new().with("GITLAB_CI", "true").with("CI_PROJECT_PATH", "tools/calcc").with("CI_PIPELINE_ID", "5");
    ["lint", "x86_64", "aarch64"].into_iter().for_each(|runner| checkout(&ci, "compiler", runner));
    ci
}

/// Shell text for a platform's job, on its own runner.
fn job(platform: &str, variables: &str) -> String {
    format!("cd {platform}; {variables} exec ci/platform {platform}")
}

#[test]
fn lint_cancels_a_running_platform_and_one_that_comes_later() {
    let ci = in_gitlab();
    ci.script("bin/stalls", "touch ../stalled; exec sleep 600");
    let running = ci.start_sh(&job("aarch64", "EMULATOR=stalls"));
    ci.wait_for("stalled");
    ci.sh("echo ' ' >>lint/tests/add.calc").succeeds();
    ci.sh(&job("lint", "")).fails_with(Exit::No).stdout_has("trailing white space");
    running.wait().fails_with(Exit::No).stdout_has("CANCELLED");
    ci.sh(&job("x86_64", "")).fails_with(Exit::No).stdout_has("CANCELLED").stdout_has("lint-1 failed");
    all_fail_again(&ci, "lint", "", &ci.sh("timing-merge report --format json").json());

    checkout(&ci, "compiler", "lint");
    for platform in ["lint", "aarch64", "x86_64"] {
        ci.sh(&job(platform, "CI_JOB_RETRY_COUNT=1")).succeeds();
    }
    ci.sh("timing-merge report").succeeds().stdout_has("10 tests: 10 passed");
}

#[test]
fn one_platform_runs_again_only_what_failed() {
    let ci = in_gitlab();
    ci.script("bin/emulator", r#"echo $SHARDYARD_TEST >>../ran; [ $SHARDYARD_TEST != "$FAILS" ] && exec sh "$@""#);
    ci.sh(&job("lint", "")).succeeds();
    ci.sh(&job("x86_64", "")).succeeds();
    ci.sh(&job("aarch64", "EMULATOR=emulator FAILS=tests/wide.calc")).fails_with(Exit::No).stdout_has("wide.calc");
    let report = ci.sh("timing-merge report --format json").fails_with(Exit::No).json();
    all_fail_again(&ci, "aarch64", "export EMULATOR=emulator FAILS=tests/wide.calc", &report);
    ci.sh("rm ran").succeeds();
    ci.sh(&job("aarch64", "EMULATOR=emulator CI_JOB_RETRY_COUNT=1")).succeeds();
    assert_eq!(ci.lines("ran"), ["tests/wide.calc"]);
    ci.sh("timing-merge report").succeeds().stdout_has("1 flaky");
}

#[test]
fn its_pipeline_runs_under_gitlab_ci_local() {
    if !have("gitlab-ci-local") {
        return;
    }
    let ci = Sandbox::new();
    checkout(&ci, "compiler", ".");
    crate::pipelines::run_gitlab(&ci).succeeds();
    ci.sh("timing-merge report --build-dir root/builds/*/[0-9]*").succeeds().stdout_has("10 tests: 10 passed");
}
