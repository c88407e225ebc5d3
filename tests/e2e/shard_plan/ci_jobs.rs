//! Several CI jobs in one build: legs of a matrix, and retries.

use common::Exit;

use super::{counts, project, report, take_ran};

#[test]
fn each_leg_of_a_matrix_runs_every_test() {
    let gitlab = "GITLAB_CI=true CI_NODE_INDEX=$n CI_NODE_TOTAL=2 CI_JOB_NAME=\"test: [sim$n]\"";
    let azure = "TF_BUILD=True SYSTEM_JOBPOSITIONINPHASE=$n SYSTEM_TOTALJOBSINPHASE=2 SYSTEM_JOBNAME=sim$n \
                 SYSTEM_PARALLELEXECUTIONTYPE=MultiConfiguration";
    for leg in [gitlab, azure] {
        let ci = project("a b", "");
        ci.sh(&format!("for n in 1 2; do export {leg}; shard-plan make; shard-plan run; done")).succeeds();
        assert_eq!(take_ran(&ci), "a a b b");
        report(&ci, Exit::Done);
    }
}

#[test]
fn another_job_s_run_clears_no_failure_and_a_retry_does() {
    for (system, first, others, retry) in [
        (
            "GITLAB_CI=true",
            "CI_JOB_NAME=icarus CI_JOB_ID=1",
            &["CI_JOB_NAME=ghdl CI_JOB_ID=2", "CI_JOB_NAME=ghdl CI_JOB_ID=3 CI_JOB_RETRY_COUNT=1"][..],
            "CI_JOB_NAME=icarus CI_JOB_ID=4",
        ),
        (
            "GITHUB_ACTIONS=true GITHUB_JOB=test",
            "RUNNER_TRACKING_ID=1",
            &["RUNNER_TRACKING_ID=2"],
            "RUNNER_TRACKING_ID=3 GITHUB_RUN_ATTEMPT=2",
        ),
        (
            "BUILD_TAG=x",
            "STAGE_NAME=test SIM=icarus JENKINS_NODE_COOKIE=1 NODE_NAME=a WORKSPACE=/ws/1",
            &["STAGE_NAME=test SIM=ghdl WORKSPACE=/ws/2", "STAGE_NAME=other SIM=icarus WORKSPACE=/ws/1"],
            "STAGE_NAME=test SIM=icarus JENKINS_NODE_COOKIE=3 NODE_NAME=b WORKSPACE=/ws/3",
        ),
    ] {
        let ci = project("a b", "");
        let job = |own: &str| ci.sh(&format!("export {system} {own}; shard-plan make; shard-plan run"));
        ci.write("once.a", "");
        job(first).fails_with(Exit::No);
        for other in others {
            job(other).succeeds();
            assert_eq!(counts(&report(&ci, Exit::No)), [1, 1, 0, 0, 0], "{system} {other}");
        }
        ci.sh("timing-merge report").stdout_has("only a retry of the job that failed");
        job(retry).succeeds();
        report(&ci, Exit::Done);
    }
}

#[test]
fn a_step_that_failed_in_one_job_stays_failed_in_copies_that_are_laid_over_one_another() {
    let ci = project("", "[[stage]]\nname = 's'\nstep = 'test $CI_JOB_NAME = good'").with("GITLAB_CI", "true");
    let job = |name: &str| {
        ci.sh(&format!("export CI_JOB_NAME={name} SHARDYARD_BUILD_DIR={name}; shard-plan make; shard-plan run"))
    };
    job("bad").fails_with(Exit::No);
    job("good").succeeds();
    ci.sh("cp -R bad/. good; timing-merge report --build-dir good").fails_with(Exit::No).stdout_has("status 1");
}

#[test]
fn an_agent_that_finds_another_job_s_work_done_says_how_legs_get_their_own() {
    let ci = project("a", "").with("GITLAB_CI", "true");
    let leg = |job: u32| ci.sh(&format!("export CI_JOB_NAME={job}; shard-plan make; shard-plan work")).succeeds();
    leg(1).never_says("--platform");
    leg(1).never_says("--platform");
    leg(2).stderr_has("warning").stderr_has("--platform");
}

#[test]
fn a_second_make_that_would_run_the_tests_another_way_is_refused() {
    let ci = project("a b", "[[stage]]\nname = 's'\nseeds = 2");
    ci.sh("shard-plan make; shard-plan make --shards 2 --workers 3").succeeds().never_says("warning");
    ci.sh("shard-plan make --command false").fails_with(Exit::BadInput).stderr_has("another command");
    ci.sh("shard-plan make --seed 5").fails_with(Exit::BadInput).stderr_has("another seed").stderr_has("--platform");
    ci.sh("shard-plan run s-1; timing-merge report").succeeds();
}

#[test]
fn a_leg_on_a_newer_commit_is_not_green_without_the_legs_that_it_sets_aside() {
    let ci = project("a", "");
    let leg = |commit: &str, on: &str| {
        ci.sh(&format!("export SHARDYARD_COMMIT={commit}; shard-plan make --platform {on}; shard-plan run {on}"))
    };
    ci.write("once.a", "");
    leg("one", "x86").fails_with(Exit::No);
    leg("two", "arm").succeeds();
    ci.sh("timing-merge report").fails_with(Exit::No).stdout_has("x86 has no plan");
    leg("two", "x86").succeeds();
    report(&ci, Exit::Done);
}

#[test]
fn another_command_or_another_commit_s_plan_erases_no_failure_of_a_job() {
    let ci = project("a", "").with("GITLAB_CI", "true").with("CI_JOB_NAME", "icarus").with("SHARDYARD_COMMIT", "one");
    ci.sh("shard-plan make; shard-plan run -- false || shard-plan run -- true").succeeds();
    report(&ci, Exit::No);
    ci.sh("CI_JOB_NAME=ghdl SHARDYARD_COMMIT=two shard-plan make").fails_with(Exit::BadInput).stderr_has("another job");
    report(&ci, Exit::No);
}

#[test]
fn a_leg_of_gitlab_s_matrix_is_an_agent_only_of_its_own_platform() {
    let ci = project("a", "").with("GITLAB_CI", "true").with("CI_JOB_NAME", "test: [ghdl]");
    ci.sh("shard-plan make --platform ghdl; shard-plan work").fails_with(Exit::Usage).stderr_has("--platform");
    ci.sh("shard-plan work --platform ghdl; timing-merge report").succeeds();
}

#[test]
fn a_retried_job_of_a_gitlab_that_counts_no_attempts_is_a_retry() {
    let ci = project("a b", "[[stage]]\nname = 's'\non_failure = 'cancel-build'").with("GITLAB_CI", "true");
    let job = |name: &str, id: u32| ci.sh(&format!("CI_JOB_NAME='{name}' CI_JOB_ID={id} shard-plan work"));
    ci.sh("touch once.b; shard-plan make").succeeds();
    job("test 1/2", 98).fails_with(Exit::No);
    job("test 2/2", 99).fails_with(Exit::Cancelled);
    job("test 1/2", 98).fails_with(Exit::Cancelled);
    job("test 1/2", 100).succeeds();
    assert_eq!(counts(&report(&ci, Exit::Done)), [2, 0, 0, 1, 0]);
}
